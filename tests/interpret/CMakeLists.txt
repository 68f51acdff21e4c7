vyre_test(scalar SOURCES test_scalar.c USES vyre_ir)
vyre_test(interpret SOURCES test_interpret.c USES vyre_test_host)
