pkg_check_modules(daemon_needs REQUIRED IMPORTED_TARGET GLOBAL inih jansson libsystemd)

add_subdirectory(engine)

vyre_layer(log SOURCES log/*.c USES vyre_ir PkgConfig::daemon_needs)
vyre_layer(config SOURCES config/*.c USES vyre_log vyre_proto)
vyre_layer(sharing SOURCES sharing/*.c USES vyre_engine)
vyre_layer(process SOURCES process/*.c USES vyre_config vyre_engine)
vyre_layer(server SOURCES server/*.c server/requests/*.c server/state/*.c
           USES vyre_process vyre_sharing)
vyre_layer(daemon SOURCES daemon.c probe.c USES vyre_server)
target_compile_definitions(vyre_server PUBLIC VYRE_VERSION="${PROJECT_VERSION}")

add_executable(vyred main.c)
target_link_libraries(vyred PRIVATE vyre_daemon)
