# Makes the target vyre_toolchain: Vulkan and shaderc, from VYRE_TOOLCHAIN_PREFIX or the system.

add_library(vyre_toolchain INTERFACE)
find_library(VYRE_VULKAN_LOADER NAMES vulkan libvulkan.so.1 REQUIRED)
target_link_libraries(vyre_toolchain INTERFACE ${VYRE_VULKAN_LOADER} ${CMAKE_DL_LIBS})

if(VYRE_TOOLCHAIN_PREFIX)
    find_library(shaderc NAMES shaderc_shared shaderc PATHS ${VYRE_TOOLCHAIN_PREFIX}/lib
                 NO_DEFAULT_PATH NO_CACHE REQUIRED)
    target_include_directories(vyre_toolchain SYSTEM INTERFACE ${VYRE_TOOLCHAIN_PREFIX}/include)
    # CMake adds the prefix itself. This lets the programs be carried elsewhere with the libraries.
    set(CMAKE_BUILD_RPATH $ORIGIN/../lib PARENT_SCOPE)
else()
    find_library(shaderc NAMES shaderc_shared shaderc NO_CACHE REQUIRED)
    include(CheckCSourceCompiles)
    set(CMAKE_REQUIRED_LIBRARIES ${shaderc})
    check_c_source_compiles("#include <shaderc/shaderc.h>
                             int main(void) { return !shaderc_compiler_initialize(); }"
                            VYRE_SHADERC_LINKS)
    unset(CMAKE_REQUIRED_LIBRARIES)
    if(NOT VYRE_SHADERC_LINKS)
        # Debian 12's shared library does not name the libraries that it needs.
        set(shaderc -Wl,--start-group -lshaderc_combined -lglslang -lMachineIndependent
                    -lOSDependent -lGenericCodeGen -lOGLCompiler -lSPIRV -lSPIRV-Tools-opt
                    -lSPIRV-Tools -Wl,--end-group -lstdc++ -lm)
    endif()
endif()
target_link_libraries(vyre_toolchain INTERFACE ${shaderc})
