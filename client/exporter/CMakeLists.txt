# A program of its own, so that neither the daemon nor the command holds an HTTP server.
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
add_executable(vyre-exporter main.c)
target_link_libraries(vyre-exporter PRIVATE vyre_client PkgConfig::microhttpd)
target_compile_definitions(vyre-exporter PRIVATE VYRE_VERSION="${PROJECT_VERSION}")
