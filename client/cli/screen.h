// Shows frames of text: each over the last on a terminal, or else one after another.
#pragma once

#include <stdbool.h>
#include <termios.h>

struct screen {
    bool live;
    bool reads_keys;
    struct termios old_modes;
    int signals; // Those that would end the process with the terminal in our modes; or -1.

    int lines_left; // In this frame.
    bool has_drawn;
};

void screen_open(struct screen *screen, bool live);
void screen_close(struct screen *screen);

// False if the user has asked to quit.
bool screen_wait(struct screen *screen, int ms);

void screen_begin_frame(struct screen *screen);
// What does not fit a live screen is left out.
void screen_line(struct screen *screen, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
// False if the output has failed.
bool screen_end_frame(struct screen *screen);
