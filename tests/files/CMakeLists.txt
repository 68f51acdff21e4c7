vyre_test(files SOURCES test_files.c USES vyre_files vyre_test_daemon)
