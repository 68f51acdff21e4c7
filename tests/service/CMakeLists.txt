vyre_pytest(service ${CMAKE_CURRENT_SOURCE_DIR} ROOT)
