vyre_pytest(start ${CMAKE_CURRENT_SOURCE_DIR} ROOT)
