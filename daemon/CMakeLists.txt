pkg_check_modules(daemon_needs REQUIRED IMPORTED_TARGET GLOBAL inih jansson libsystemd)

add_subdirectory(engine)

vyre_layer(daemon SOURCES config/*.c server/*.c log.c
           USES vyre_engine vyre_proto PkgConfig::daemon_needs)
target_compile_definitions(vyre_daemon PUBLIC VYRE_VERSION="${PROJECT_VERSION}")

add_executable(vyred main.c)
target_link_libraries(vyred PRIVATE vyre_daemon)
