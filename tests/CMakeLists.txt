pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

add_library(vyre_test_main STATIC support/main.c)
target_link_libraries(vyre_test_main PUBLIC PkgConfig::check)
target_include_directories(vyre_test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(vyre_test_main PUBLIC VYRE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# vyre_test(NAME SOURCES file... USES target...): one Check suite, which defines test_suite().
function(vyre_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
    add_executable(test_${name} ${arg_SOURCES})
    target_link_libraries(test_${name} PRIVATE vyre_test_main ${arg_USES})
    set_target_properties(test_${name} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
    add_test(NAME ${name} COMMAND test_${name})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
    cmake_path(GET suite PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
