// Starts and stops private daemons for tests.
#include "tests/support/daemon.h"

#include "ir/base/math.h"

#include <fcntl.h>
#include <ftw.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MS = 2, HALT_MS = 60 * 1000 }; // A sanitizer takes long to look for leaks.

// Closes the file.
static char *read_to_end(FILE *file) {
    ck_assert_ptr_nonnull(file);
    char *text = NULL;
    size_t capacity = 0;
    if (getdelim(&text, &capacity, '\0', file) < 0) {
        free(text);
        text = strdup("");
    }
    fclose(file);
    return text;
}

char *test_daemon_log(const struct test_daemon *daemon) {
    return read_to_end(fopen(daemon->log, "re"));
}

// Check's messages are too short for a sanitizer's report.
static void fail_with_log(const struct test_daemon *daemon, const char *what, int status) {
    fputs(test_daemon_log(daemon), stderr);
    ck_abort_msg("vyred %s (wait status %#x); its log is above", what, status);
}

static void set_variable(const char *entry) {
    const char *inherited = getenv("VYRE_TESTING");
    char *joined = (char *)entry;
    if (inherited && *inherited && strstr(entry, "VYRE_TESTING=") == entry &&
        asprintf(&joined, "%s,%s", entry, inherited) < 0)
        _exit(127);
    putenv(joined);
}

static void become_daemon(const struct test_daemon *daemon, const struct test_daemon_params *params,
                          int log) {
    const char *device = getenv("VYRE_TEST_DEVICE");
    const char *argv[32] = {VYRED_PATH,     "--socket",    daemon->socket,
                            "--cache-dir",  daemon->cache, "--config",
                            daemon->config, "--device",    device ? device : "cpu"};
    size_t argc = 9;
    argv[0] = params->program ? params->program : argv[0];
    for (const char *const *flag = params->flags; flag && *flag && argc + 1 < VYRE_LEN(argv);)
        argv[argc++] = *flag++;
    for (const char *const *entry = params->environment; entry && *entry; entry++)
        set_variable(*entry);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log, STDERR_FILENO);
    execv(argv[0], (char *const *)argv);
    perror(argv[0]);
    _exit(127);
}

static bool is_ready(const struct test_daemon *daemon) {
    char *log = test_daemon_log(daemon);
    bool ready = strstr(log, "listening on") != NULL;
    free(log);
    return ready;
}

int test_daemon_try(struct test_daemon *daemon, const struct test_daemon_params *params) {
    const struct test_daemon_params defaults = {0};
    params = params ? params : &defaults;
    FILE *config = fopen(daemon->config, "we");
    ck_assert_ptr_nonnull(config);
    fputs(params->config ? params->config : "", config);
    ck_assert_int_eq(fclose(config), 0);

    int log = open(daemon->log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644);
    ck_assert_int_ge(log, 0);
    pid_t pid = fork();
    if (pid == 0)
        become_daemon(daemon, params, log);
    ck_assert_int_gt(pid, 0);
    close(log);

    daemon->pid = 0;
    for (int status; !is_ready(daemon); usleep(5000))
        if (waitpid(pid, &status, WNOHANG) == pid)
            return status;
    daemon->pid = pid;
    chmod(daemon->socket, 0666); // Some tests connect as other users.
    return 0;
}

void test_daemon_resume(struct test_daemon *daemon, const struct test_daemon_params *params) {
    int status = test_daemon_try(daemon, params);
    if (!daemon->pid)
        fail_with_log(daemon, "did not start", status);
}

void test_daemon_prepare(struct test_daemon *daemon) {
    // Not under $TMPDIR, which may be too long for a socket's address.
    *daemon = (struct test_daemon){.folder = "/tmp/vyre-test-XXXXXX"};
    ck_assert_ptr_nonnull(mkdtemp(daemon->folder));
    ck_assert_int_eq(chmod(daemon->folder, 0755), 0); // Some tests connect as other users.
    snprintf(daemon->socket, sizeof daemon->socket, "%s/vyre.sock", daemon->folder);
    snprintf(daemon->cache, sizeof daemon->cache, "%s/cache", daemon->folder);
    snprintf(daemon->config, sizeof daemon->config, "%s/vyred.ini", daemon->folder);
    snprintf(daemon->log, sizeof daemon->log, "%s/vyred.log", daemon->folder);
}

void test_daemon_start(struct test_daemon *daemon, const struct test_daemon_params *params) {
    test_daemon_prepare(daemon);
    test_daemon_resume(daemon, params);
}

void test_daemon_halt(struct test_daemon *daemon) {
    int status = 0;
    ck_assert_int_gt(daemon->pid, 0);
    ck_assert_int_eq(kill(daemon->pid, SIGTERM), 0);
    pid_t pid = daemon->pid, ended;
    daemon->pid = 0;
    for (int waited_ms = 0; (ended = waitpid(pid, &status, WNOHANG)) == 0; waited_ms += POLL_MS) {
        if (waited_ms > HALT_MS) {
            kill(pid, SIGKILL);
            fail_with_log(daemon, "outlived SIGTERM by a minute", status);
        }
        usleep(POLL_MS * 1000);
    }
    ck_assert_int_eq(ended, pid);
    if (status != 0)
        fail_with_log(daemon, "did not exit cleanly", status);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *where) {
    (void)info, (void)kind, (void)where;
    return remove(path);
}

void test_daemon_stop(struct test_daemon *daemon) {
    if (daemon->pid)
        test_daemon_halt(daemon);
    ck_assert_int_eq(nftw(daemon->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

vyre_client *test_daemon_connect(const struct test_daemon *daemon) {
    vyre_client *client = NULL;
    struct vyre_connect_params params = {.socket = daemon->socket};
    ck_assert_ok(vyre_connect(&params, &client, &error));
    return client;
}

int64_t test_status_number(vyre_client *client, const char *path) {
    char *text = NULL;
    ck_assert_ok(vyre_daemon_status(client, &text, &error));
    json_t *status = json_loads(text, 0, NULL);
    const json_t *at = status;
    for (const char *key = path; *key;) {
        size_t length = strcspn(key, ".");
        at = json_is_array(at) ? json_array_get(at, strtoul(key, NULL, 10))
                               : json_object_getn(at, key, length);
        key += length + (key[length] == '.');
    }
    ck_assert_msg(json_is_integer(at), "no number at %s in %.2000s", path, text);
    int64_t number = json_integer_value(at);
    json_decref(status);
    free(text);
    return number;
}

int64_t test_tenants_total(vyre_client *client, const char *name) {
    char *text = NULL;
    ck_assert_ok(vyre_daemon_status(client, &text, &error));
    json_t *status = json_loads(text, 0, NULL), *tenant;
    int64_t total = 0;
    size_t i;
    json_array_foreach(json_object_get(status, "tenants"), i, tenant) {
        const json_t *number = json_object_get(tenant, name);
        ck_assert_msg(json_is_integer(number), "a tenant has no number '%s'", name);
        total += json_integer_value(number);
    }
    json_decref(status);
    free(text);
    return total;
}

void test_program_start(struct test_program *program, const struct test_daemon *daemon,
                        const char *const *argv) {
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    if ((program->pid = fork()) == 0) {
        setenv("VYRE_SOCKET", daemon ? daemon->socket : "/nonexistent/vyre.sock", 1);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execv(argv[0], (char *const *)argv);
        _exit(127);
    }
    ck_assert_int_gt(program->pid, 0);
    close(ends[1]);
    program->output = fdopen(ends[0], "r");
}

int test_program_finish(struct test_program *program, char **output) {
    *output = read_to_end(program->output);
    int status;
    ck_assert_int_eq(waitpid(program->pid, &status, 0), program->pid);
    ck_assert_msg(WIFEXITED(status), "it ended by signal %d: %.2000s", WTERMSIG(status), *output);
    return WEXITSTATUS(status);
}
