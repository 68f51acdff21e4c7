add_executable(example-replay replay.c)
target_link_libraries(example-replay PRIVATE vyre::client)

vyre_test(replay_example SOURCES test.c USES vyre_test_daemon m)
target_compile_definitions(test_replay_example PRIVATE REPLAY_PATH="$<TARGET_FILE:example-replay>")
add_dependencies(test_replay_example example-replay)
