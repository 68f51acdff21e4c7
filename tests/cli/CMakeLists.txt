vyre_pytest(cli ${CMAKE_CURRENT_SOURCE_DIR} ROOT)
