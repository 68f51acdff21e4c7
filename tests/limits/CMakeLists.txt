vyre_test(limits SOURCES test_limits.c floods.c USES vyre_test_fixture)
