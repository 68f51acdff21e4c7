include(${PROJECT_SOURCE_DIR}/cmake/Toolchain.cmake)

vyre_layer(vulkan SOURCES *.c glsl/*.c INTERFACE backend.h
           USES vyre_compiler vyre_toolchain Threads::Threads)

# Each glsl/NAME.glsl becomes `const char vyre_glsl_NAME[]`.
file(GLOB shaders CONFIGURE_DEPENDS glsl/*.glsl)
foreach(shader ${shaders})
    cmake_path(GET shader STEM name)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.glsl.c)
    set(script ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
    add_custom_command(OUTPUT ${source} DEPENDS ${shader} ${script} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -DINPUT=${shader} -DOUTPUT=${source}
                               -DNAME=vyre_glsl_${name} -P ${script})
    target_sources(vyre_vulkan PRIVATE ${source})
endforeach()
