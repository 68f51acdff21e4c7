add_library(vyre_samples STATIC samples.c)
target_link_libraries(vyre_samples PUBLIC vyre_ir)

add_executable(example-kernels main.c)
target_link_libraries(example-kernels PRIVATE vyre_samples vyre_client)
