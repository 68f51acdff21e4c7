# Makes the target vyre_toolchain: Vulkan and shaderc, from VYRE_TOOLCHAIN_PREFIX or the system.
#
# For the packages, it also sets these in the cache:
#   VYRE_TENSOR_CORES        the types in which this shaderc can use them, or "none"
#   VYRE_BUNDLED_LIBRARIES   the files of shaderc that go wherever the daemon goes

add_library(vyre_toolchain INTERFACE)
find_library(VYRE_VULKAN_LOADER NAMES vulkan libvulkan.so.1 REQUIRED)
target_link_libraries(vyre_toolchain INTERFACE ${VYRE_VULKAN_LOADER} ${CMAKE_DL_LIBS})

set(headers "")
set(bundled "")
if(VYRE_TOOLCHAIN_PREFIX)
    find_library(shaderc NAMES shaderc_shared shaderc PATHS ${VYRE_TOOLCHAIN_PREFIX}/lib
                 NO_DEFAULT_PATH NO_CACHE REQUIRED)
    set(headers ${VYRE_TOOLCHAIN_PREFIX}/include)
    set(patterns libshaderc*.so.? libglslang.so.?? libSPIRV-Tools.so libSPIRV-Tools-opt.so)
    list(TRANSFORM patterns PREPEND ${VYRE_TOOLCHAIN_PREFIX}/lib/)
    file(GLOB bundled ${patterns})
    # CMake adds the prefix itself. This lets the programs be carried elsewhere with the libraries.
    set(CMAKE_BUILD_RPATH $ORIGIN/../lib PARENT_SCOPE)
else()
    find_library(shaderc NAMES shaderc_shared shaderc NO_CACHE REQUIRED)
    try_compile(links SOURCES ${CMAKE_CURRENT_LIST_DIR}/probe_shaderc.c LINK_LIBRARIES ${shaderc}
                NO_CACHE)
    if(NOT links)
        # Debian 12's shared library does not name the libraries that it needs.
        foreach(name shaderc_combined glslang MachineIndependent OSDependent GenericCodeGen
                     OGLCompiler SPIRV SPIRV-Tools-opt SPIRV-Tools)
            find_library(archive lib${name}.a NO_CACHE REQUIRED)
            list(APPEND bundled ${archive})
            unset(archive)
        endforeach()
        set(shaderc -Wl,--start-group ${bundled} -Wl,--end-group -lstdc++ -lm)
    endif()
endif()
target_include_directories(vyre_toolchain SYSTEM INTERFACE ${headers})
target_link_libraries(vyre_toolchain INTERFACE ${shaderc})
set(VYRE_BUNDLED_LIBRARIES "${bundled}" CACHE INTERNAL "")

# A distribution's shaderc may have any release of glslang inside, so its version does not tell.
set(types unknown)
if(NOT CMAKE_CROSSCOMPILING)
    try_run(status links SOURCES ${CMAKE_CURRENT_LIST_DIR}/probe_shaderc.c LINK_LIBRARIES ${shaderc}
            CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${headers} NO_CACHE
            COMPILE_OUTPUT_VARIABLE log RUN_OUTPUT_VARIABLE types)
    if(NOT links OR NOT status EQUAL 0)
        message(FATAL_ERROR " A program that uses shaderc does not build and run:\n ${log}${types}\n"
                            " Fix: Install shaderc and the C++ run-time library. On Debian or Ubuntu:\n"
                            "   sudo apt-get install build-essential libshaderc-dev")
    endif()
endif()
set(VYRE_TENSOR_CORES "${types}" CACHE INTERNAL "")
message(STATUS "Tensor cores: ${types}")
