# Apart from libvyre-client, which links no JSON parser.
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)
vyre_layer(files SOURCES *.c USES vyre_client PkgConfig::jansson)
set_target_properties(vyre_files PROPERTIES OUTPUT_NAME vyre-files)

# For everyone else. It has its own copy of the few private helpers that it uses.
add_library(vyre_files_shared SHARED $<TARGET_OBJECTS:vyre_files>)
set_target_properties(vyre_files_shared PROPERTIES OUTPUT_NAME vyre-files EXPORT_NAME files
                      VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE C INSTALL_RPATH $ORIGIN)
target_link_libraries(vyre_files_shared PUBLIC vyre_client_shared PRIVATE vyre_ir PkgConfig::jansson)
target_link_options(vyre_files_shared PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
target_include_directories(vyre_files_shared
                           INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
add_library(vyre::files ALIAS vyre_files_shared)
