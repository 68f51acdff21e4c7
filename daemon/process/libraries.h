// Keeps the libraries that came with the daemon loadable after their files are removed.
#pragma once

// Opens each of them at the lowest free descriptor, to stay open, and has this program's later runs
// load those. Call it before any thread is made.
void pin_libraries(void);
