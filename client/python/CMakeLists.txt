# What a wheel holds besides the Python sources: libvyre-client, beside the package.

# The machine that installs the wheel may have no protobuf-c. Its archive is built for executables,
# and links into a shared library only if its symbols stay inside.
find_library(PROTOBUF_C_ARCHIVE libprotobuf-c.a HINTS ${protobuf_c_LIBRARY_DIRS})
if(PROTOBUF_C_ARCHIVE)
    set_target_properties(PkgConfig::protobuf_c PROPERTIES
                          INTERFACE_LINK_LIBRARIES ${PROTOBUF_C_ARCHIVE})
    target_link_options(vyre_client_shared PRIVATE LINKER:--exclude-libs,ALL)
endif()

install(FILES $<TARGET_FILE:vyre_client_shared> RENAME libvyre-client.so DESTINATION vyre
        COMPONENT python)
