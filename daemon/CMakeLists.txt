pkg_check_modules(daemon_needs REQUIRED IMPORTED_TARGET GLOBAL inih jansson libsystemd)

add_subdirectory(engine)

vyre_layer(log SOURCES log/*.c USES vyre_ir PkgConfig::daemon_needs)
vyre_layer(config SOURCES config/*.c USES vyre_log vyre_proto)
vyre_layer(daemon SOURCES server/*.c USES vyre_config vyre_engine)
target_compile_definitions(vyre_daemon PUBLIC VYRE_VERSION="${PROJECT_VERSION}")

add_executable(vyred main.c)
target_link_libraries(vyred PRIVATE vyre_daemon)
