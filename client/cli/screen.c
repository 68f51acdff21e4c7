// Shows frames of text, and leaves the terminal as it was found.
#include "client/cli/screen.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define HOME "\033[H"
#define CLEAR_LINE "\033[K"
#define CLEAR_BELOW "\033[J"
#define NO_WRAP "\033[?7l"
#define WRAP "\033[?7h"

void screen_open(struct screen *screen, bool live) {
    *screen = (struct screen){.live = live, .signals = -1};
    if (!live || tcgetattr(STDIN_FILENO, &screen->old_modes) != 0)
        return;
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    if ((screen->signals = signalfd(-1, &endings, SFD_CLOEXEC)) < 0)
        return;
    sigprocmask(SIG_BLOCK, &endings, NULL);
    struct termios modes = screen->old_modes;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    screen->reads_keys = tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0;
}

void screen_close(struct screen *screen) {
    if (screen->reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen->old_modes);
    if (screen->signals >= 0)
        close(screen->signals);
}

// Any other key brings the next frame at once.
bool screen_wait(struct screen *screen, int ms) {
    struct pollfd watched[] = {{.fd = screen->signals, .events = POLLIN},
                               {.fd = screen->reads_keys ? STDIN_FILENO : -1, .events = POLLIN}};
    if (poll(watched, 2, ms) <= 0)
        return true;
    char key;
    return !watched[0].revents && read(STDIN_FILENO, &key, 1) == 1 && key != 'q';
}

void screen_begin_frame(struct screen *screen) {
    struct winsize size;
    bool bounded = screen->live && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row;
    screen->lines_left = bounded ? size.ws_row - 1 : INT_MAX;
    fputs(screen->live ? HOME NO_WRAP : screen->has_drawn ? "\n" : "", stdout);
    screen->has_drawn = true;
}

void screen_line(struct screen *screen, const char *format, ...) {
    if (screen->lines_left-- <= 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    puts(screen->live ? CLEAR_LINE : "");
}

bool screen_end_frame(struct screen *screen) {
    if (screen->live)
        fputs(CLEAR_BELOW WRAP, stdout);
    return fflush(stdout) == 0;
}
