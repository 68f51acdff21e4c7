// Writes a client's jobs to the file that $VYRE_TRACE names, as the JSON that Perfetto opens.
//
// Any number of connections and processes may share the file. Each addition is made under a lock
// and ends the document afresh, so the file is whole even if a client never disconnects.
#include "client/lib/client.h"
#include "ir/base/math.h"
#include "ir/base/string.h"
#include "ir/program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEAD "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
#define TAIL "\n]}\n"
#define LENGTH(literal) ((off_t)sizeof(literal) - 1)

struct vyre_trace {
    int fd;
    struct vyre_queue jobs; // Of struct traced_job, in order.
};

struct traced_job {
    uint64_t serial;
    bool timed; // The application wants its times too.
    struct vyre_title title;
};

// --- The file

static bool has_at(int fd, off_t offset, const char *text) {
    char found[sizeof HEAD] = "";
    return pread(fd, found, strlen(text), offset) > 0 && strcmp(found, text) == 0;
}

// `events` starts with a comma. Gives 0 or an errno, which is EEXIST for a file that is no trace.
static int add_locked(int fd, struct vyre_string *events) {
    struct stat file;
    if (fstat(fd, &file) != 0)
        return errno;
    off_t end = file.st_size - LENGTH(TAIL);
    bool is_new = file.st_size == 0;
    if (!is_new && !(has_at(fd, 0, HEAD) && has_at(fd, end, TAIL)))
        return EEXIST;
    vyre_append(events, TAIL);
    if (events->failed)
        return ENOMEM;
    if (is_new && pwrite(fd, HEAD, LENGTH(HEAD), 0) != LENGTH(HEAD))
        return errno;
    size_t skipped = is_new ? strlen(",\n") : 0, size = events->length - skipped;
    ssize_t written = pwrite(fd, events->text + skipped, size, is_new ? LENGTH(HEAD) : end);
    return written < 0 ? errno : (size_t)written < size ? ENOSPC : 0;
}

static int add_events(int fd, struct vyre_string *events) {
    int problem = TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) == 0 ? add_locked(fd, events) : errno;
    flock(fd, LOCK_UN);
    vyre_string_free(events);
    return problem;
}

// --- Events

// Names need not be UTF-8, and JSON must be, so only printable ASCII is kept.
static void put_string(struct vyre_string *out, const char *text) {
    vyre_append_bytes(out, "\"", 1);
    for (const char *c = text; *c; c++) {
        if (*c == '"' || *c == '\\')
            vyre_append_bytes(out, "\\", 1);
        vyre_append_bytes(out, *c >= ' ' && *c <= '~' ? c : "?", 1);
    }
    vyre_append_bytes(out, "\"", 1);
}

struct span_writer {
    struct vyre_string events;
    const vyre_client *client;
    uint64_t job;
};

// Jobs overlap, so they are "async" events, which nest by their id. The caller closes the object.
static void open_edge(struct span_writer *w, char phase, const char *name, uint64_t at) {
    vyre_append(&w->events,
                ",\n{\"ph\":\"%c\",\"cat\":\"vyre\",\"pid\":%d,\"tid\":%d,"
                "\"id2\":{\"local\":\"%" PRIu64 ".%" PRIu64 "\"},\"ts\":%" PRIu64 ".%03" PRIu64
                ",\"name\":",
                phase, w->client->pid, w->client->pid, w->client->id, w->job, at / 1000, at % 1000);
    put_string(&w->events, name);
}

static void put_edge(struct span_writer *w, char phase, const char *name, uint64_t at) {
    open_edge(w, phase, name, at);
    vyre_append(&w->events, "}");
}

static void put_job(struct span_writer *w, const char *title, const Vyre__Reply *reply) {
    const Vyre__Times *times = reply->times;
    uint64_t at = times->arrival_ns, end = at + times->latency_ns;
    open_edge(w, 'b', title, at);
    vyre_append(&w->events,
                ",\"args\":{\"connection\":%" PRIu64 ",\"job\":%" PRIu64 ",\"queue_ns\":%" PRIu64
                ",\"compile_ns\":%" PRIu64 ",\"swap_ns\":%" PRIu64 ",\"device_ns\":%" PRIu64
                ",\"outcome\":\"%s\"}}",
                w->client->id, w->job, times->queue_ns, times->compile_ns, times->swap_ns,
                times->device_ns,
                vyre_status_name(reply->error ? (vyre_status)reply->error->code : VYRE_OK));
    const struct {
        const char *name;
        uint64_t ns;
    } phases[] = {{"queue", times->queue_ns},
                  {"compile", times->compile_ns},
                  {"swap", times->swap_ns},
                  {"run", times->latency_ns}};
    for (size_t i = 0; i < VYRE_LEN(phases); i++) {
        uint64_t ns = VYRE_MIN(phases[i].ns, end - at);
        if (!ns)
            continue;
        put_edge(w, 'b', phases[i].name, at);
        put_edge(w, 'e', phases[i].name, at += ns);
    }
    put_edge(w, 'e', title, end);
}

// --- The client's side

vyre_status vyre_trace_open(vyre_client *client, const char *name, struct vyre_error *error) {
    const char *path = secure_getenv("VYRE_TRACE");
    if (!path || !*path)
        return VYRE_OK;
    if (!(client->trace = calloc(1, sizeof *client->trace)))
        return vyre_out_of_memory(error);
    int fd = client->trace->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    int problem = fd < 0 ? errno : 0;
    if (!problem) {
        struct vyre_string events = {0};
        vyre_append(&events,
                    ",\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":",
                    client->pid);
        put_string(&events, name);
        vyre_append(&events, "}}");
        problem = add_events(fd, &events);
    }
    if (!problem)
        return VYRE_OK;
    char text[128];
    return vyre_fail(error, VYRE_E_FILE, "Set VYRE_TRACE to a new file that you can write.",
                     "cannot write a trace to %s: %s", path,
                     problem == EEXIST ? "it holds something else"
                                       : strerror_r(problem, text, sizeof text));
}

void vyre_trace_close(vyre_client *client) {
    if (!client->trace)
        return;
    if (client->trace->fd >= 0)
        close(client->trace->fd);
    vyre_queue_free(&client->trace->jobs);
    free(client->trace);
}

struct vyre_title vyre_title_of(const vyre_program *program) {
    enum { MOST_OPS = 6 };
    const char *named[1 + MOST_OPS] = {vyre_program_name(program)};
    size_t count = 1;
    for (uint32_t i = 0; i < program->label_count && count < VYRE_LEN(named); i++) {
        const char *op = program->labels[i].op;
        bool is_new = op && *op;
        for (size_t j = 0; is_new && j < count; j++)
            is_new = strcmp(named[j], op) != 0;
        if (is_new)
            named[count++] = op;
    }
    struct vyre_title title = {""};
    for (size_t i = 0; i < count; i++) {
        size_t at = strlen(title.text);
        const char *gap = i == 0 ? "" : i == 1 ? ": " : ", ";
        snprintf(title.text + at, sizeof title.text - at, "%s%s", gap, named[i]);
    }
    return title;
}

bool vyre_trace_expect(vyre_client *client, const struct vyre_title *title, bool timed) {
    struct traced_job job = {.serial = client->last + 1, .timed = timed, .title = *title};
    return vyre_queue_push(&client->trace->jobs, &job, sizeof job);
}

void vyre_trace_take(vyre_client *client, Vyre__Reply *reply) {
    struct vyre_queue *jobs = &client->trace->jobs;
    // A job that was refused before it could be queued has no times, and is passed over.
    const struct traced_job *job;
    while ((job = vyre_queue_front(jobs)) && job->serial < reply->serial)
        vyre_queue_pop(jobs, sizeof *job);
    if (!job || job->serial != reply->serial)
        return;
    struct span_writer writer = {.client = client, .job = job->serial};
    put_job(&writer, job->title.text, reply);
    add_events(client->trace->fd, &writer.events); // A full disk must not fail the job.
    if (!job->timed)
        reply->times = NULL;
    vyre_queue_pop(jobs, sizeof *job);
}
