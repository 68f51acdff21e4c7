pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

add_executable(vyre-soak main.c worker.c levels.c weights.c)
target_link_libraries(vyre-soak PRIVATE vyre_client vyre_test_process PkgConfig::jansson)

vyre_test(soak SOURCES test_soak.c USES vyre_test_daemon)
target_compile_definitions(test_soak PRIVATE SOAK_PATH="$<TARGET_FILE:vyre-soak>")
add_dependencies(test_soak vyre-soak)
