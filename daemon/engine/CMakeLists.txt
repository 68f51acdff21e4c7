pkg_check_modules(engine_needs REQUIRED IMPORTED_TARGET GLOBAL libuv libsodium)

vyre_layer(engine_base SOURCES base/*.c USES vyre_vulkan PkgConfig::engine_needs)
vyre_layer(engine_memory SOURCES memory/*.c USES vyre_engine_base)
vyre_layer(engine_compile SOURCES compile/*.c USES vyre_engine_memory)
vyre_layer(engine_swap SOURCES swap/*.c USES vyre_engine_memory)
vyre_layer(engine_job SOURCES job/*.c USES vyre_engine_compile vyre_engine_swap)
vyre_layer(engine_schedule SOURCES schedule/*.c USES vyre_engine_job)
vyre_layer(engine SOURCES *.c USES vyre_engine_schedule)
