add_executable(example-async async.c)
target_link_libraries(example-async PRIVATE vyre::client)
