vyre_pytest(compat ${CMAKE_CURRENT_SOURCE_DIR})
