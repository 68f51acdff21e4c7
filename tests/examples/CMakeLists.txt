vyre_pytest(example_llama ${CMAKE_CURRENT_SOURCE_DIR}/test_llama.py)
vyre_pytest(example_train ${CMAKE_CURRENT_SOURCE_DIR}/test_train.py)
