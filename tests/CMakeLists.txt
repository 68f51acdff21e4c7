pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

add_library(vyre_test_main STATIC support/main.c support/suite.c)
target_link_libraries(vyre_test_main PUBLIC PkgConfig::check)
target_include_directories(vyre_test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(vyre_test_main PUBLIC VYRE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# vyre_test(NAME [ROOT] SOURCES file... USES target...): one Check suite, which defines test_suite().
# With ROOT, its cases tagged "root" are the test NAME_root, which CTest can report as skipped.
function(vyre_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "ROOT" "" "SOURCES;USES")
    add_executable(test_${name} ${arg_SOURCES})
    target_link_libraries(test_${name} PRIVATE vyre_test_main ${arg_USES})
    set_target_properties(test_${name} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
    if(arg_ROOT)
        add_test(NAME ${name}_root COMMAND test_${name})
        set_tests_properties(${name} PROPERTIES ENVIRONMENT CK_EXCLUDE_TAGS=root)
        set_tests_properties(${name}_root PROPERTIES ENVIRONMENT CK_INCLUDE_TAGS=root
                             SKIP_RETURN_CODE 77)
    endif()
endfunction()

find_package(Python3 COMPONENTS Interpreter)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import pytest, numpy, ml_dtypes, onnx"
                RESULT_VARIABLE pytest_missing OUTPUT_QUIET ERROR_QUIET)
if(pytest_missing)
    message(WARNING "The Python tests need tests/requirements.txt, which ./dev test installs")
endif()

# vyre_pytest(NAME PATH [ROOT]): a file or folder of Python tests.
# With ROOT, those marked "root" are the test NAME_root, which CTest can report as skipped.
function(vyre_pytest name path)
    cmake_parse_arguments(PARSE_ARGV 2 arg "ROOT" "" "")
    if(pytest_missing)
        return()
    endif()
    set(environment VYRE_BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER})
    if(VYRE_SANITIZE MATCHES address)
        # Python is not built with the sanitizer, and does not free its own memory at exit.
        execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                        OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
        # The sanitizer must find the C++ library at the start, or it dies when onnx throws.
        list(APPEND environment LD_PRELOAD=${runtime}:libstdc++.so.6 ASAN_OPTIONS=detect_leaks=0)
    endif()
    set(pytest ${Python3_EXECUTABLE} -m pytest -q ${path})
    if(arg_ROOT)
        add_test(NAME ${name}_root COMMAND ${pytest} -m root)
        # pytest's last line starts with the skips only if no test failed or passed.
        set_tests_properties(${name}_root PROPERTIES ENVIRONMENT "${environment}"
                             SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped")
        list(APPEND pytest -m "not root")
    endif()
    add_test(NAME ${name} COMMAND ${pytest})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
    cmake_path(GET suite PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
