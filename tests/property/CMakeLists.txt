add_library(vyre_test_samples STATIC sample.c values.c elementwise.c launches.c tensors.c)
target_link_libraries(vyre_test_samples PUBLIC vyre_test_host)

vyre_test(expand SOURCES test_expand.c USES vyre_test_samples vyre_compiler)
