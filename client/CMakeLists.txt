# vyre_client is what the project's own programs link.
vyre_layer(client SOURCES lib/*.c USES vyre_ir Threads::Threads)
if(TARGET vyre_ops)
    target_link_libraries(vyre_client PUBLIC vyre_ops)
endif()

foreach(part files cli)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
        add_subdirectory(${part})
    endif()
endforeach()
