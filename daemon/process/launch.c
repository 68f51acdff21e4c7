// Starts a user's own daemon in the background, for a client that found none.
#include "daemon/process/launch.h"

#include "daemon/config/config.h"
#include "daemon/config/paths.h"
#include "daemon/log/log.h"
#include "daemon/process/libraries.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "proto/channel.h"
#include "proto/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// This bounds all the launcher's waits. It is longer than the daemon may take to open its device.
enum { MOST_SECONDS = 90 };

static _Noreturn void exit_with(const struct vyre_error *error) {
    fprintf(stderr, "vyred: %s\nFix: %s\n", error->cause, error->fix);
    exit(EXIT_FAILURE);
}

static _Noreturn void exit_with_errno(const char *action, const char *object) {
    struct vyre_error error;
    vyre_fail(&error, VYRE_E_FILE,
              "Set XDG_RUNTIME_DIR to a folder of your own on a local disk, and check the limits "
              "on files and processes.",
              "cannot %s %s: %s", action, object, strerror(errno));
    exit_with(&error);
}

// A session may end before the daemon does, and some lavapipes crash if its folder is gone.
void forget_session(void) {
    static const char *const variables[] = {
        "XDG_RUNTIME_DIR", "DISPLAY",    "WAYLAND_DISPLAY", "NOTIFY_SOCKET",
        "WATCHDOG_USEC",   "LISTEN_FDS", "JOURNAL_STREAM",  "CACHE_DIRECTORY",
    };
    for (size_t i = 0; i < VYRE_LEN(variables); i++)
        unsetenv(variables[i]);
    if (chdir("/") != 0)
        log_warning("cannot leave the working directory: %s", strerror(errno));
}

static void raise_soft_limits(void) {
    static const int resources[] = {RLIMIT_AS,    RLIMIT_CPU,    RLIMIT_DATA,
                                    RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC};
    struct rlimit limit;
    for (size_t i = 0; i < VYRE_LEN(resources); i++)
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

// The daemon serves all the user's processes, so it keeps nothing that was meant for the first.
static void drop_inherited_state(void) {
    setsid();
    closefrom(STDERR_FILENO + 1);
    umask(S_IRWXG | S_IRWXO);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN); // A write past a hard limit should only fail.
    raise_soft_limits();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    cpu_set_t cores;
    memset(&cores, 0xff, sizeof cores);
    sched_setaffinity(0, sizeof cores, &cores);
    forget_session();
}

// Launchers take turns, each until its daemon is ready, so only the first starts one.
static void take_turn(const char *socket, const char *folder) {
    struct vyre_error error;
    if (mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
        exit_with_errno("make", folder);
    if (vyre_check_socket_folder(socket, &error))
        exit_with(&error);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/start.lock", folder);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        exit_with_errno("lock", path);
}

static bool is_listening(const struct sockaddr_un *address) {
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    bool answers =
        connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN;
    close(probe);
    return answers;
}

// The daemon reads the file too, but then its warnings, and the line of an error, go to the log.
static void check_config(void) {
    char found[PATH_MAX];
    const char *path = default_config(true, found);
    struct config config;
    struct vyre_error error;
    if (config_load(path, &config, &error)) {
        log_error(&error, path);
        exit(EXIT_FAILURE);
    }
    config_free(&config);
}

// Returns the descriptor that `report` has become.
static int become_daemon(int report, const char *log) {
    setsid();
    // Standard input keeps the report's pipe while all else is closed and the libraries are opened.
    dup2(report, STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    pin_libraries();
    report = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    log_to_file(log);
    return report;
}

static _Noreturn void await_report(int fd, pid_t daemon, const char *log) {
    struct launch_report report;
    if (read(fd, &report, sizeof report) != sizeof report)
        vyre_fail(&report.error, VYRE_E_INTERNAL,
                  "Read its log, and run `vyre-client doctor`. Updating the GPU's driver may help.",
                  "the daemon crashed or hung as it opened the device; its log is %s", log);
    if (report.error.code) {
        kill(daemon, SIGKILL);
        waitpid(daemon, NULL, 0);
        exit_with(&report.error);
    }
    printf("vyre: started your own daemon (pid %d) on %s. Your processes share it, and it exits "
           "when idle. Its log is %s\n",
           daemon, report.device, log);
    if (*report.warning)
        printf("vyre: warning: %s\n", report.warning);
    exit(EXIT_SUCCESS);
}

int launch(const char *socket) {
    drop_inherited_state();
    alarm(MOST_SECONDS);
    struct sockaddr_un address;
    struct vyre_error error;
    if (vyre_socket_address(socket, &address, &error))
        exit_with(&error);
    struct sockaddr_un copy = address;
    const char *folder = dirname(copy.sun_path);
    take_turn(socket, folder);
    if (is_listening(&address))
        exit(EXIT_SUCCESS);

    char log[PATH_MAX];
    choose_own_folders(folder, log);
    check_config();
    int ends[2];
    pid_t daemon = pipe(ends) == 0 ? fork() : -1;
    if (daemon < 0)
        exit_with_errno("start", "a process");
    if (daemon == 0)
        return become_daemon(ends[1], log);
    close(ends[1]);
    await_report(ends[0], daemon, log);
}

void launch_report(int *fd, const struct launch_report *report) {
    if (*fd < 0)
        return;
    if (write(*fd, report, sizeof *report) < 0)
        log_info("the client that started the daemon has stopped waiting for it");
    close(*fd);
    *fd = -1;
}
