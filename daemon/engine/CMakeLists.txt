pkg_check_modules(engine_needs REQUIRED IMPORTED_TARGET GLOBAL libuv libsodium)

vyre_layer(engine SOURCES *.c USES vyre_vulkan PkgConfig::engine_needs)
# Its headers go by "daemon/engine/...".
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/layers/engine/daemon)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/layers/engine/daemon/engine
     SYMBOLIC)
