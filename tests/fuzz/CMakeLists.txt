# With libFuzzer, as ./dev fuzz builds them, these are fuzzers. Otherwise they replay files.
add_library(vyre_fuzz STATIC fuzz.c lower.c arrays.c mutate.c served.c)
target_link_libraries(vyre_fuzz PUBLIC vyre_daemon vyre_files vyre_test_sizes)
target_include_directories(vyre_fuzz PUBLIC ${PROJECT_SOURCE_DIR})

foreach(name config npy program requests safetensors text)
    add_executable(fuzz-${name} fuzz_${name}.c)
    target_link_libraries(fuzz-${name} PRIVATE vyre_fuzz)
    if(VYRE_SANITIZE MATCHES fuzzer)
        target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    else()
        target_sources(fuzz-${name} PRIVATE replay.c)
    endif()
    file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
    add_test(NAME fuzz_${name} COMMAND fuzz-${name} ${corpus})
endforeach()

add_executable(fuzz-seeds seeds.c)
target_link_libraries(fuzz-seeds PRIVATE vyre_fuzz vyre_test_examples)
