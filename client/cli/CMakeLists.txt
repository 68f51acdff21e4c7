# The static libraries spare each run the loader's work on ours.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(vyre-client ${sources})
target_link_libraries(vyre-client PRIVATE vyre_files)
target_compile_definitions(vyre-client PRIVATE VYRE_VERSION="${PROJECT_VERSION}")
vyre_headers(vyre-client PRIVATE *.h)
