# What a wheel holds besides the package's Python files. It links the libraries of the machine that
# built it, until ./build brings those into the wheel.

install(TARGETS vyre_python DESTINATION vyre)
install(FILES _vyre_commands.py DESTINATION .)

# A wheel cannot hold links, so each library goes in once, by its soname.
set_target_properties(vyre_files_shared PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
foreach(library client files)
    install(FILES $<TARGET_FILE:vyre_${library}_shared> DESTINATION vyre
            RENAME $<TARGET_SONAME_FILE_NAME:vyre_${library}_shared>)
endforeach()

install(TARGETS vyre-client DESTINATION vyre/bin)
if(NOT VYRE_CLIENT_ONLY)
    install(TARGETS vyred DESTINATION vyre/bin)
    if(VYRE_TOOLCHAIN_PREFIX)
        set_target_properties(vyred PROPERTIES INSTALL_RPATH ${VYRE_TOOLCHAIN_PREFIX}/lib)
    endif()
endif()
