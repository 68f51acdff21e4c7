// vyre-soak: keeps many clients at work on a daemon, and stalls and kills them at random.
#include "ir/base/math.h"
#include "tests/soak/levels.h"
#include "tests/soak/weights.h"

#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "Usage: vyre-soak [--swap] SOCKET SECONDS [SEED [CLIENTS]]\n"
    "Has 64 clients, or as many as given, use the daemon at random, and checks every result.\n"
    "With --swap, they also keep over four times the daemon's `memory`, which must be 8MiB or "
    "more.\n"
    "Nobody else should use that daemon meanwhile. Each kernel ends by itself.";

enum {
    TICK_US = 20 * 1000,
    REPORT_MS = 30 * 1000,
    PAUSE_SECONDS = 7, // In which the daemon gives back its empty blocks and its heap's free pages.
    // One that has waited this long is spared, or killing would hide every hang.
    SPARED_AFTER_MS = 5000,
    // On a slow machine all wait long. So a long wait is a hang only if everyone has stopped, or if
    // the others have had this many results each meanwhile.
    PATIENCE_MS = 120 * 1000,
    MOST_OVERTAKINGS = 40,
    LEAST_CROWD = 16,
    // With --swap, in multiples of the daemon's `memory`. Some workers are always starting anew.
    LEAST_DATA = 4,
    KEPT_DATA = 6,
};

struct supervisor {
    struct soak *soak;
    struct random random;
    unsigned count;
    uint64_t checks, checked_ms; // The count when it was last seen to rise, and the time.
    struct {
        int64_t buffer_bytes, swapped_bytes, swap_in_bytes, swap_out_bytes;
    } peak;
    struct worker {
        pid_t pid; // Or 0.
        uint64_t stalled_until_ms;
    } workers[MOST_WORKERS];
};

vyre_status expect_status(vyre_status status, vyre_status allowed, const char *call,
                          const struct vyre_error *error) {
    char text[1024];
    if (status && status != allowed)
        errx(1, "%s: %s", call, vyre_error_format(error, NULL, text, sizeof text));
    return status;
}

uint64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void note_beginning(struct soak *soak, unsigned number) {
    soak->began[number].checks = soak->checks;
    soak->began[number].ms = now_ms();
}

vyre_client *soak_connect(const struct soak *soak) {
    vyre_client *client;
    struct vyre_connect_params params = {.socket = soak->socket};
    MUST(vyre_connect(&params, &client, &error));
    return client;
}

static void hire(struct supervisor *s, unsigned number) {
    uint64_t seed = random_bits(&s->random);
    note_beginning(s->soak, number);
    pid_t pid = fork();
    if (pid < 0)
        err(1, "cannot start a client");
    if (pid == 0) {
        work(s->soak, number, seed);
        _exit(EXIT_SUCCESS);
    }
    s->workers[number] = (struct worker){.pid = pid};
}

// Gives whether it has ended.
static bool reap(struct worker *worker, bool killed) {
    int status;
    if (worker->pid && waitpid(worker->pid, &status, killed ? 0 : WNOHANG) == worker->pid) {
        if (status != 0 && !(killed && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
            errx(1, "a client failed, with wait status %#x", status);
        *worker = (struct worker){0};
    }
    return !worker->pid;
}

static void harass(struct supervisor *s) {
    unsigned number = (unsigned)random_int(&s->random, 0, s->count - 1);
    struct worker *victim = &s->workers[number];
    if (s->soak->began[number].ms + SPARED_AFTER_MS < now_ms())
        return;
    if (one_in(&s->random, 3)) {
        kill(victim->pid, SIGSTOP);
        victim->stalled_until_ms = now_ms() + (uint64_t)random_int(&s->random, 1, 1000);
        s->soak->stalls++;
    } else {
        kill(victim->pid, SIGKILL);
        reap(victim, true);
        s->soak->kills++;
    }
}

static void look_for_hang(struct supervisor *s, unsigned number) {
    const struct soak *soak = s->soak;
    uint64_t began_ms = soak->began[number].ms, checks_before = soak->began[number].checks;
    if (s->checks != soak->checks) {
        s->checks = soak->checks;
        s->checked_ms = now_ms();
    }
    if (began_ms + PATIENCE_MS < now_ms() &&
        (s->checked_ms + PATIENCE_MS < now_ms() ||
         s->checks - checks_before > (uint64_t)MOST_OVERTAKINGS * s->count))
        errx(1, "a client has waited for %d s, while the others had %" PRIu64 " results",
             PATIENCE_MS / 1000, s->checks - checks_before);
}

// Gives how many are at work.
static unsigned tend(struct supervisor *s) {
    unsigned working = 0;
    for (unsigned i = 0; i < s->count; i++) {
        struct worker *worker = &s->workers[i];
        if (reap(worker, false) && !s->soak->stopping)
            hire(s, i);
        if (worker->stalled_until_ms && worker->stalled_until_ms <= now_ms()) {
            kill(worker->pid, SIGCONT);
            worker->stalled_until_ms = 0;
        }
        if (worker->pid)
            look_for_hang(s, i);
        working += worker->pid != 0;
    }
    return working;
}

static void report(const struct soak *soak, uint64_t began_ms, const struct levels *levels) {
    printf("%4" PRIu64 " s:", (now_ms() - began_ms) / 1000);
#define PRINT(name) printf(" %" PRIuFAST64 " " #name ",", soak->name);
    SOAK_COUNTS(PRINT)
#undef PRINT
    printf(" %" PRId64 " merged, daemon at %" PRId64 " MiB and %" PRId64 " files\n",
           levels->merged_jobs, levels->resident_bytes >> 20, levels->files);
    fflush(stdout);
}

static void note_peaks(struct supervisor *s, vyre_client *client) {
    struct levels now = read_levels(client);
    s->peak.buffer_bytes = VYRE_MAX(s->peak.buffer_bytes, now.buffer_bytes);
    s->peak.swapped_bytes = VYRE_MAX(s->peak.swapped_bytes, now.swapped_bytes);
    s->peak.swap_in_bytes = VYRE_MAX(s->peak.swap_in_bytes, now.swap_in_bytes);
    s->peak.swap_out_bytes = VYRE_MAX(s->peak.swap_out_bytes, now.swap_out_bytes);
}

static void report_swapping(const struct supervisor *s, const struct levels *before) {
    printf("Up to %" PRId64 " MiB of buffers on a device of %" PRId64 ", and %" PRId64
           " in swap. %" PRId64 " MiB went out, and %" PRId64 " came in.\n",
           s->peak.buffer_bytes >> 20, before->limit_bytes >> 20, s->peak.swapped_bytes >> 20,
           (s->peak.swap_out_bytes - before->swap_out_bytes) >> 20,
           (s->peak.swap_in_bytes - before->swap_in_bytes) >> 20);
}

static bool has_swapped_enough(const struct supervisor *s, const struct levels *before) {
    int64_t least = LEAST_DATA * before->limit_bytes;
    return s->peak.buffer_bytes >= least && s->peak.swapped_bytes >= least - before->limit_bytes &&
           s->peak.swap_in_bytes - before->swap_in_bytes >= least &&
           s->peak.swap_out_bytes - before->swap_out_bytes >= least;
}

// Even a short soak goes on until it has killed a client, and a crowd's jobs have been merged or,
// with --swap, its data has been swapped.
static bool has_done_all(const struct supervisor *s, vyre_client *client,
                         const struct levels *before, uint64_t end_ms) {
    if (s->soak->kept_bytes) {
        bool swapped = has_swapped_enough(s, before);
        if (!swapped && end_ms + PATIENCE_MS < now_ms()) {
            report_swapping(s, before);
            errx(1, "less than %d times the daemon's memory was held or swapped", LEAST_DATA);
        }
        return swapped && s->soak->kills;
    }
    bool merged =
        s->count < LEAST_CROWD || measure_levels(s->soak, client).merged_jobs > before->merged_jobs;
    if (!merged && end_ms + PATIENCE_MS < now_ms())
        errx(1, "no jobs have been merged");
    return merged && s->soak->kills;
}

static uint64_t number_from(const char *text, uint64_t least, uint64_t most) {
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (end == text || *end || number < least || number > most)
        errx(2, "'%s' is no number from %" PRIu64 " to %" PRIu64 "\n%s", text, least, most, usage);
    return number;
}

int main(int argc, char **argv) {
    bool swaps = argc > 1 && strcmp(argv[1], "--swap") == 0;
    argc -= swaps;
    argv += swaps;
    if (argc < 3 || argc > 5)
        errx(2, "wrong number of arguments\n%s", usage);
    uint64_t duration_ms = 1000 * number_from(argv[2], 1, UINT32_MAX);
    struct soak *soak =
        mmap(NULL, sizeof *soak, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (soak == MAP_FAILED)
        err(1, "cannot map memory");
    struct supervisor s = {.soak = soak,
                           .random = {argc > 3 ? number_from(argv[3], 0, UINT64_MAX) : 1},
                           .count =
                               argc > 4 ? (unsigned)number_from(argv[4], 1, MOST_WORKERS) : 64};
    soak->socket = argv[1];
    soak->supervisor = getpid();
    soak->publisher = geteuid();
    vyre_client *client = soak_connect(soak);
    soak->on_gpu = serves_a_gpu(client);
    struct levels before = measure_levels(soak, client), levels;
    soak->kept_bytes = swaps ? (size_t)before.limit_bytes * KEPT_DATA / s.count : 0;
    publish_weights(soak);

    uint64_t began_ms = now_ms(), reported_ms = began_ms;
    report(soak, began_ms, &before);
    for (uint64_t end_ms = began_ms + duration_ms;
         now_ms() < end_ms || !has_done_all(&s, client, &before, end_ms); usleep(TICK_US)) {
        tend(&s);
        if (swaps)
            note_peaks(&s, client);
        if (one_in(&s.random, 4))
            harass(&s);
        if (now_ms() >= reported_ms + REPORT_MS) {
            reported_ms = now_ms();
            levels = measure_levels(soak, client);
            report(soak, began_ms, &levels);
        }
    }
    soak->stopping = true;
    while (tend(&s))
        usleep(TICK_US);

    levels = await_levels(soak, client, &before);
    if (duration_ms >= REPORT_MS) {
        sleep(PAUSE_SECONDS);
        levels = measure_levels(soak, client);
    }
    report(soak, began_ms, &levels);
    if (swaps)
        report_swapping(&s, &before);
    puts("Every result was right, and the daemon's buffers, charges and files are as they were.");
    vyre_disconnect(client);
    return EXIT_SUCCESS;
}
