pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/vyre.pb-c.c ${generated}/vyre.pb-c.h
                   COMMAND ${PROTOC_C} --c_out=${generated} vyre.proto
                   DEPENDS vyre.proto WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

vyre_layer(proto SOURCES *.c USES vyre_ir PkgConfig::protobuf_c)
target_sources(vyre_proto PRIVATE ${generated}/vyre.pb-c.c)
target_include_directories(vyre_proto SYSTEM PUBLIC ${generated})
