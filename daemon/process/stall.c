// Decides from samples at regular intervals whether the device or the event loop has stalled.
#include "daemon/process/stall.h"

#include "ir/base/math.h"
#include "ir/base/units.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SAMPLE_NS (STALL_SAMPLE_MS * MILLISECOND)
#define MOST_EXCUSED_NS MINUTE

// Whether the thread waits for an event, as opposed to running or waiting for a core or a disk.
static bool thread_sleeps(pid_t id) {
    char path[64], line[128] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", id);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const char *name_end = read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(fd);
    return name_end && strncmp(name_end, ") S", 3) == 0;
}

static bool other_threads_sleep(void) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    bool all = true;
    for (const struct dirent *entry; all && (entry = readdir(threads));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        all = !id || id == gettid() || thread_sleeps(id);
    }
    closedir(threads);
    return all;
}

// A CPU device works on the daemon's own threads, so it makes no progress while they all sleep.
// Thread states reveal a thread that waits for a core, and CPU time one that ran between samples.
static bool process_sleeps(struct stall_detector *detector) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    uint64_t before = detector->cpu_ns;
    detector->cpu_ns = (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
    return detector->cpu_ns - before < SAMPLE_NS / 4 && other_threads_sleep();
}

bool stall_detect(struct stall_detector *detector, const struct stall_sample *sample, char *why,
                  size_t size) {
    const struct progress *progress = &sample->progress;
    if (sample->answered && (progress->is_idle || progress->at != detector->progress_at)) {
        *detector = (struct stall_detector){.progress_at = progress->at};
        return false;
    }
    bool held_up_on_host = !sample->answered || progress->awaits_submit;
    if (held_up_on_host && sample->in_slow_call && detector->excused_ns < MOST_EXCUSED_NS) {
        detector->excused_ns += SAMPLE_NS;
        return false;
    }
    // If a reload lowers the time limit, a job that is running keeps the limit that it had.
    detector->bound_ns = VYRE_MAX(detector->bound_ns, progress->bound_ns);
    detector->waited_ns += SAMPLE_NS;
    if (progress->asleep_bound_ns != UINT64_MAX && process_sleeps(detector))
        detector->asleep_ns += SAMPLE_NS;
    if (detector->waited_ns < detector->bound_ns && detector->asleep_ns < progress->asleep_bound_ns)
        return false;
    snprintf(why, size, "%s for %.0f s",
             sample->answered ? "the device stalled" : "the daemon's event loop was blocked",
             (double)(detector->waited_ns + detector->excused_ns) / SECOND);
    return true;
}
