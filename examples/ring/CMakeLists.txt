add_executable(ring ring.c)
target_link_libraries(ring PRIVATE vyre::client)

vyre_test(ring SOURCES test.c USES vyre_test_daemon)
target_compile_definitions(test_ring PRIVATE RING_PATH="$<TARGET_FILE:ring>")
add_dependencies(test_ring ring)
