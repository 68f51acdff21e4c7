find_package(Python3 COMPONENTS Interpreter)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import pytest, numpy, ml_dtypes"
                RESULT_VARIABLE missing OUTPUT_QUIET ERROR_QUIET)
if(missing)
    message(WARNING "The Python tests need pytest, NumPy and ml_dtypes; ./dev test installs them")
    return()
endif()

set(environment VYRE_BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER})
if(VYRE_SANITIZE MATCHES address)
    # The interpreter is not built with the sanitizer, and does not free its own memory at exit.
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND environment LD_PRELOAD=${runtime} ASAN_OPTIONS=detect_leaks=0)
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
    cmake_path(GET file STEM name)
    string(REPLACE test_ python_ name ${name})
    add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -m pytest -q ${file})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
