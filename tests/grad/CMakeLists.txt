vyre_test(grad SOURCES test_grad.c USES vyre_test_host)
