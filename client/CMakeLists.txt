# What the project's own programs link.
vyre_layer(client SOURCES lib/*.c USES vyre_ops vyre_proto Threads::Threads)

# libvyre-client, for everyone else: the same objects, with the layers below, in one file.
foreach(kind shared static)
    string(TOUPPER ${kind} keyword)
    add_library(vyre_client_${kind} ${keyword})
    set_target_properties(vyre_client_${kind} PROPERTIES OUTPUT_NAME vyre-client LINKER_LANGUAGE C)
    target_link_libraries(vyre_client_${kind} PRIVATE PkgConfig::protobuf_c Threads::Threads m)
    foreach(layer client ops proto ir)
        target_sources(vyre_client_${kind} PRIVATE $<TARGET_OBJECTS:vyre_${layer}>)
    endforeach()
    foreach(layer client ops ir)
        target_include_directories(vyre_client_${kind}
                                   INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${layer}/include>)
    endforeach()
endforeach()
set_target_properties(vyre_client_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      EXPORT_NAME client)
add_library(vyre::client ALIAS vyre_client_shared)

if("command" IN_LIST vyre_parts)
    add_subdirectory(files)
    add_subdirectory(cli)
endif()
if(PROJECT_IS_TOP_LEVEL)
    add_subdirectory(python)
endif()
if("exporter" IN_LIST vyre_parts)
    add_subdirectory(exporter)
endif()
