# What a wheel holds besides the Python sources: libvyre-client and libvyre-files, beside the package.

# The machine that installs the wheel may have no protobuf-c. Its archive is built for executables,
# and links into a shared library only if its symbols stay inside.
find_library(PROTOBUF_C_ARCHIVE libprotobuf-c.a HINTS ${protobuf_c_LIBRARY_DIRS})
if(PROTOBUF_C_ARCHIVE)
    set_target_properties(PkgConfig::protobuf_c PROPERTIES
                          INTERFACE_LINK_LIBRARIES ${PROTOBUF_C_ARCHIVE})
    target_link_options(vyre_client_shared PRIVATE LINKER:--exclude-libs,ALL)
endif()

# It may have no Jansson either, whose archive cannot go into a shared library. So Jansson's own
# library goes beside libvyre-files, which looks there first.
find_library(JANSSON_LIBRARY libjansson.so.4 HINTS ${jansson_LIBRARY_DIRS} REQUIRED)
file(REAL_PATH ${JANSSON_LIBRARY} jansson_file)
install(FILES ${jansson_file} RENAME libjansson.so.4 DESTINATION vyre COMPONENT python)
set_target_properties(vyre_files_shared PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

install(FILES $<TARGET_FILE:vyre_files_shared> RENAME libvyre-files.so.0 DESTINATION vyre
        COMPONENT python)
install(FILES $<TARGET_FILE:vyre_client_shared> RENAME libvyre-client.so DESTINATION vyre
        COMPONENT python)
