vyre_test(engine_policy SOURCES test_policy.c USES vyre_engine)
vyre_test(engine_bookkeeping SOURCES test_bookkeeping.c USES vyre_engine)
vyre_test(engine_fragments SOURCES test_fragments.c USES vyre_engine)
vyre_test(engine_adapters SOURCES test_adapters.c fake_vulkan.c USES vyre_vulkan vyre_ops)

foreach(subject jobs memory scheduling merging stopping caches compilers idling)
    vyre_test(engine_${subject} SOURCES test_${subject}.c rig.c USES vyre_engine vyre_ops)
endforeach()
foreach(subject bounds swapping)
    vyre_test(engine_${subject} SOURCES test_${subject}.c arrays.c rig.c USES vyre_engine vyre_ops)
    target_link_options(test_engine_${subject} PRIVATE
        LINKER:--wrap=vyre_block_allocate,--wrap=vyre_device_budget,--wrap=host_memory_read)
endforeach()
target_link_options(test_engine_swapping PRIVATE
    LINKER:--wrap=uv_hrtime,--wrap=vyre_command_queue_duration)
target_link_options(test_engine_merging PRIVATE LINKER:--wrap=vyre_block_allocate,--wrap=vyre_heap_allocate)
target_link_options(test_engine_memory PRIVATE LINKER:--wrap=vyre_block_import)
target_link_options(test_engine_idling PRIVATE LINKER:--wrap=vyre_device_hold_clocks)

add_library(fake_cuda SHARED fake_cuda.c)
target_include_directories(fake_cuda PRIVATE ${PROJECT_SOURCE_DIR})
vyre_test(engine_clocks SOURCES test_clocks.c USES vyre_engine fake_cuda)
target_compile_definitions(test_engine_clocks PRIVATE FAKE_CUDA="$<TARGET_FILE:fake_cuda>")
