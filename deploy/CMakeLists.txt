# What `cmake --install` puts where. Nothing names the prefix, so it may be chosen at that time.
include(CMakePackageConfigHelpers)

set(data ${CMAKE_INSTALL_DATADIR})
set(man ${CMAKE_INSTALL_MANDIR})
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_prefix ${pc_dir} ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_to_include ${pc_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# --- Libraries

function(install_library target name description requires private_libs)
    install(TARGETS ${target} EXPORT vyre INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    configure_file(library.pc.in ${name}.pc @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install_library(vyre_client_shared vyre-client "Builds programs and runs them on a shared GPU" ""
                "-lprotobuf-c -lm -pthread")
install(TARGETS vyre_client_static)
install(DIRECTORY ../client/include/ ../ir/include/ ../ops/include/ TYPE INCLUDE)
if(TARGET vyre_files_shared)
    install_library(vyre_files_shared vyre-files "Reads .npy and safetensors files for vyre"
                    vyre-client "")
    install(DIRECTORY ../client/files/include/ TYPE INCLUDE)
endif()

set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/vyre)
install(EXPORT vyre NAMESPACE vyre:: FILE vyreConfig.cmake DESTINATION ${cmake_dir})
write_basic_package_version_file(vyreConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/vyreConfigVersion.cmake DESTINATION ${cmake_dir})

# --- Programs

function(install_program name section)
    install(TARGETS ${name})
    install(FILES man/${name}.${section} DESTINATION ${man}/man${section})
    install(FILES completion.bash DESTINATION ${data}/bash-completion/completions RENAME ${name})
endfunction()

if(TARGET vyre-client)
    install_program(vyre-client 1)
endif()
if(VYRE_CLIENT_ONLY)
    return()
endif()
install_program(vyred 8)
install_program(vyre-exporter 8)

if(VYRE_TOOLCHAIN_PREFIX)
    # A shaderc that is not the system's goes along, where only the daemon looks.
    foreach(link ${VYRE_BUNDLED_LIBRARIES})
        cmake_path(GET link FILENAME soname)
        file(REAL_PATH ${link} library)
        install(FILES ${library} DESTINATION ${CMAKE_INSTALL_LIBDIR}/vyre RENAME ${soname})
    endforeach()
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(vyred PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib}/vyre)
endif()

# --- The service

install(DIRECTORY systemd/system systemd/user DESTINATION lib/systemd)
install(FILES systemd/10-daemon.conf DESTINATION lib/systemd/user/vyred.service.d)
foreach(unit vyred vyred@)
    install(FILES systemd/10-daemon.conf systemd/20-gpu.conf systemd/30-sandbox.conf
            DESTINATION lib/systemd/system/${unit}.service.d)
endforeach()
install(FILES systemd/30-sandbox.conf DESTINATION lib/systemd/system/vyre-exporter.service.d)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME vyre.conf)

install(FILES man/vyred.ini.5 DESTINATION ${man}/man5)
# The config is only an example here, so that installing again cannot overwrite the one in use.
install(FILES vyred.ini TYPE DOC)
install(DIRECTORY ../docs/ TYPE DOC)
