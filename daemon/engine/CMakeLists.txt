pkg_check_modules(engine_needs REQUIRED IMPORTED_TARGET GLOBAL libuv libsodium)

vyre_layer(engine SOURCES *.c USES vyre_vulkan PkgConfig::engine_needs)
