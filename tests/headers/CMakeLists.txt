vyre_pytest(headers ${CMAKE_CURRENT_SOURCE_DIR})
