// A whole daemon on a thread of this process, where libFuzzer can see what it reaches.
#pragma once

// The daemon compiles in copies of the program, which must come here first and do not return.
void compile_if_asked(int argc, char **argv);

// It keeps both paths. The process aborts unless it starts and stops cleanly.
void serve_here(const char *socket, const char *config_path);
void stop_serving(void);
