add_executable(test_radv test_radv.c kernels.c)
target_link_libraries(test_radv PRIVATE vyre_test_main vyre_test_examples vyre_vulkan)
set_target_properties(test_radv PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# CTest runs these only if it is given `-C radv`.
foreach(family polaris10 navi21 gfx1100)
    add_test(NAME radv_${family} COMMAND test_radv CONFIGURATIONS radv)
    set_tests_properties(radv_${family} PROPERTIES ENVIRONMENT CK_RUN_CASE=${family})
endforeach()
