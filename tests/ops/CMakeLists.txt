vyre_test(op_registry SOURCES test_registry.c run.c USES vyre_test_daemon)
vyre_test(op_samples SOURCES test_samples.c run.c USES vyre_test_daemon vyre_samples)
vyre_pytest(op_library ${CMAKE_CURRENT_SOURCE_DIR})
