vyre_pytest(layout ${CMAKE_CURRENT_SOURCE_DIR})
