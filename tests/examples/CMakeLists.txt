vyre_pytest(example_llama ${CMAKE_CURRENT_SOURCE_DIR}/test_llama.py)
vyre_pytest(example_train ${CMAKE_CURRENT_SOURCE_DIR}/test_train.py)
vyre_pytest(example_llama_settings ${CMAKE_CURRENT_SOURCE_DIR}/test_llama_settings.py)
vyre_pytest(example_embed ${CMAKE_CURRENT_SOURCE_DIR}/test_embed.py)
