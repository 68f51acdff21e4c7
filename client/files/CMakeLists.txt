# Apart from libvyre-client, which links no JSON parser.
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)
vyre_layer(files SOURCES *.c USES vyre_client PkgConfig::jansson)
set_target_properties(vyre_files PROPERTIES OUTPUT_NAME vyre-files)
