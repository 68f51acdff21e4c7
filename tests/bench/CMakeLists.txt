# The programs that the suites run. The driver builds CUDA's worker itself, where it can run.
add_library(bench_measure STATIC clients/measure.c)
target_include_directories(bench_measure PUBLIC ${PROJECT_SOURCE_DIR})
add_library(bench_must STATIC clients/must.c)
target_link_libraries(bench_must PUBLIC bench_measure vyre_client)

# bench_program(NAME SOURCES file... USES target...)
function(bench_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
    add_executable(bench-${name} ${arg_SOURCES})
    target_link_libraries(bench-${name} PRIVATE ${arg_USES})
endfunction()

set(shader ${CMAKE_CURRENT_SOURCE_DIR}/clients/tiny.glsl)
add_custom_command(OUTPUT tiny.glsl.c DEPENDS ${shader} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DINPUT=${shader} -DOUTPUT=tiny.glsl.c -DNAME=tiny_glsl
                           -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

bench_program(vulkan SOURCES clients/worker.c clients/backend_vulkan.c tiny.glsl.c
              USES bench_measure vyre_toolchain Threads::Threads)
bench_program(vyre SOURCES clients/worker.c clients/backend_vyre.c USES bench_must)
bench_program(call SOURCES clients/call.c USES bench_must)
bench_program(idle SOURCES clients/idle.c USES bench_must)
bench_program(first-run SOURCES clients/first_run.c USES bench_must)
bench_program(replay SOURCES clients/replay.c USES bench_must)
bench_program(limits SOURCES clients/limits.c ../limits/floods.c
              USES bench_must vyre_vulkan vyre_test_process)
bench_program(planning SOURCES clients/planning.c USES bench_must vyre_compiler)

# At small sizes, to see that they run and that their results are right. No target is judged.
add_test(NAME bench COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR} --device cpu
                            --build ${PROJECT_BINARY_DIR} --json bench.json
                            sharing swapping startup replay planning)
add_test(NAME bench_python COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR} --device cpu
                                   --build ${PROJECT_BINARY_DIR} --json bench_python.json
                                   kernels fusion products layers gradients python clocks
                                   --only=muon --only=transfer --only=MLP
                                   "--only=gradient, bf16" "--only=64 x 256" "--only=matvec 1 "
                                   "--only=one query" --only=adamw)
add_test(NAME bench_models COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR} --device cpu
                                   --build ${PROJECT_BINARY_DIR} --json bench_models.json
                                   llama llama_8b models shapes train --only=first)
vyre_pytest(bench_driver ${CMAKE_CURRENT_SOURCE_DIR}/test_driver.py)
