vyre_test(text_golden SOURCES test_golden.c check_text.c USES vyre_test_sizes vyre_test_samples)
vyre_test(text_meaning SOURCES test_meaning.c check_text.c USES vyre_test_sizes)
vyre_test(text_input SOURCES test_input.c check_text.c USES vyre_test_sizes)
