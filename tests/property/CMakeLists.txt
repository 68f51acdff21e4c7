add_library(vyre_test_samples STATIC sample.c values.c elementwise.c launches.c tensors.c)
target_link_libraries(vyre_test_samples PUBLIC vyre_test_host)

vyre_test(expand SOURCES test_expand.c USES vyre_test_samples vyre_compiler)
vyre_test(meter SOURCES test_meter.c USES vyre_test_samples vyre_test_device vyre_compiler)

add_library(vyre_test_device STATIC device.c)
target_link_libraries(vyre_test_device PUBLIC vyre_test_host vyre_test_daemon)

add_library(vyre_test_simulation STATIC simulate.c matrices.c)
target_link_libraries(vyre_test_simulation PUBLIC vyre_test_host vyre_compiler)

vyre_test(property SOURCES test_property.c shrink.c swapped.c
          USES vyre_test_samples vyre_test_device vyre_test_simulation)
vyre_test(tiles SOURCES test_tiles.c USES vyre_test_device vyre_test_simulation)
target_link_options(test_tiles PRIVATE LINKER:--wrap=vyre_emit_plain)
vyre_test(functions SOURCES test_functions.c USES vyre_test_device)
vyre_test(numerics SOURCES test_numerics.c USES vyre_test_device)
vyre_test(layouts SOURCES test_layouts.c USES vyre_test_device)
