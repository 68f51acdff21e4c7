pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

add_executable(vyre-demo demo.c client.c)
target_link_libraries(vyre-demo PRIVATE vyre_client PkgConfig::jansson)
target_compile_definitions(vyre-demo PRIVATE DEMO_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

add_test(NAME demo COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with-daemon
                           ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --device cpu -- vyre-demo)
