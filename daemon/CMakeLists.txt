pkg_check_modules(daemon_needs REQUIRED IMPORTED_TARGET GLOBAL inih jansson)

add_subdirectory(engine)

vyre_layer(daemon SOURCES config/*.c server/*.c log.c
           USES vyre_engine vyre_proto PkgConfig::daemon_needs)
target_compile_definitions(vyre_daemon PUBLIC VYRE_VERSION="${PROJECT_VERSION}")

get_target_property(engine_sources vyre_engine SOURCES)
list(LENGTH engine_sources engine_source_count)
if(engine_source_count GREATER 4)
    add_executable(vyred main.c)
    target_link_libraries(vyred PRIVATE vyre_daemon)
endif()
