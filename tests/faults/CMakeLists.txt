# What links this calls inject.c in place of each function that it wraps.
add_library(vyre_faults OBJECT inject.c)
target_link_libraries(vyre_faults PUBLIC vyre_engine_base PkgConfig::jansson)
target_include_directories(vyre_faults PUBLIC ${PROJECT_SOURCE_DIR})
foreach(function malloc calloc realloc strdup asprintf mmap recycler_allocate
                 mkostemp writev rename socketpair posix_spawn vyre_shaderc_compile
                 vkAllocateCommandBuffers vkAllocateDescriptorSets vkAllocateMemory
                 vkBeginCommandBuffer vkBindBufferMemory vkCreateBuffer vkCreateCommandPool
                 vkCreateComputePipelines vkCreateDescriptorSetLayout
                 vkCreatePipelineCache vkCreatePipelineLayout vkCreateQueryPool vkCreateSemaphore
                 vkCreateShaderModule vkGetPipelineCacheData vkMapMemory)
    target_link_options(vyre_faults INTERFACE LINKER:--wrap=${function})
endforeach()

add_executable(vyred-faulty ${PROJECT_SOURCE_DIR}/daemon/main.c)
target_link_libraries(vyred-faulty PRIVATE vyre_daemon vyre_faults)
set_target_properties(vyred-faulty PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

vyre_test(faults SOURCES test_faults.c runs.c moves.c
          USES vyre_test_fixture vyre_files vyre_faults)
target_compile_definitions(test_faults PRIVATE FAULTY_PATH="$<TARGET_FILE:vyred-faulty>")
add_dependencies(test_faults vyred-faulty)

vyre_test(isolation SOURCES test_isolation.c USES vyre_test_fixture)
