# The package's extension; and what else a wheel holds, libvyre-client and libvyre-files.

# The extension keeps to the limited API of Python 3.10, so one build serves every later version. It
# links neither Python nor libvyre-client, which are both loaded before it.
find_package(Python3 3.10 COMPONENTS Interpreter Development.Module)
if(Python3_Development.Module_FOUND)
    file(GLOB sources CONFIGURE_DEPENDS native/*.c)
    add_library(vyre_python MODULE ${sources})
    set_target_properties(vyre_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so)
    target_compile_definitions(vyre_python PRIVATE Py_LIMITED_API=0x030A0000 VYRE_UNCHECKED)
    target_include_directories(vyre_python SYSTEM PRIVATE ${Python3_INCLUDE_DIRS})
    foreach(layer client ops ir)
        target_include_directories(vyre_python PRIVATE ${PROJECT_SOURCE_DIR}/${layer}/include)
    endforeach()
    target_link_libraries(vyre_python PRIVATE ${CMAKE_DL_LIBS})
elseif(SKBUILD)
    message(FATAL_ERROR "The Python package needs Python's headers (Debian: python3-dev)")
else()
    message(STATUS "The Python package is left out, for want of the headers of Python 3.10 or later")
endif()
if(NOT SKBUILD)
    return()
endif()

install(TARGETS vyre_python DESTINATION vyre COMPONENT python)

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
