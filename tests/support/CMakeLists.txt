pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

add_library(vyre_test_process STATIC process.c)
target_include_directories(vyre_test_process PUBLIC ${PROJECT_SOURCE_DIR})

# For tests that need a running daemon.
add_library(vyre_test_daemon STATIC daemon.c)
target_link_libraries(vyre_test_daemon PUBLIC vyre_test_main vyre_test_process vyre_client
                      PkgConfig::jansson)
target_compile_definitions(vyre_test_daemon PUBLIC
                           VYRED_PATH="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vyred")
if(TARGET vyred)
    add_dependencies(vyre_test_daemon vyred)
endif()

add_library(vyre_test_host STATIC host.c)
target_link_libraries(vyre_test_host PUBLIC vyre_ir PkgConfig::check)
target_include_directories(vyre_test_host PUBLIC ${PROJECT_SOURCE_DIR})

add_library(vyre_test_sizes STATIC sizes.c)
target_link_libraries(vyre_test_sizes PUBLIC vyre_ops)
target_include_directories(vyre_test_sizes PUBLIC ${PROJECT_SOURCE_DIR})

add_library(vyre_test_examples STATIC examples.c)
target_link_libraries(vyre_test_examples PUBLIC vyre_ops)
target_include_directories(vyre_test_examples PUBLIC ${PROJECT_SOURCE_DIR})
