// Turns a connection's input into requests, decoding the large ones off the loop.
#include "daemon/server/input.h"

#include "daemon/server/requests/dispatch.h"
#include "daemon/server/transport.h"
#include "ir/base/math.h"
#include "proto/program.h"

#include <stdlib.h>

enum {
    LARGEST_HELLO = 4 << 10,
    // Above this a message is charged to the tenant while it arrives, and unpacked on a worker.
    LARGEST_SMALL = 96 << 10,
    // A program of up to some 100 instructions is built in less time than a worker takes to wake.
    LARGEST_SMALL_PROGRAM = 1 << 10,
    // A few bytes can ask for much work, so a connection also has a time budget per loop iteration.
    BUDGET_NS = 200 * 1000,
    CLOCK_EVERY = 4, // The clock is read once for this many requests.
};

// --- Decoding

// Safe on any thread. Leaves `request->message` NULL if the frame is malformed.
static void unpack(struct client_request *request, struct vyre_frame frame) {
    request->message =
        vyre_pool_unpack(request->pool, &vyre__request__descriptor, frame.bytes, frame.size);
}

static bool is_load(const struct client_request *request) {
    return request->message && request->message->kind_case == VYRE__REQUEST__KIND_LOAD;
}

// Builds a Load's program, on any thread. If it is invalid, `error` says why.
static void build_program(struct client_request *request, struct vyre_error *error) {
    if (!is_load(request))
        return;
    const ProtobufCBinaryData *bytes = &request->message->load;
    vyre_program *program;
    request->load_error = error;
    if (vyre_program_decode(bytes->data, bytes->len, &program, error) == VYRE_OK &&
        !(request->executable = executable_create(program)))
        vyre_out_of_memory(error);
}

// A large request that is being decoded on a worker.
struct decoding {
    uv_work_t work;
    struct connection *connection;
    struct vyre_frame frame; // Stays in place, because the socket is not read meanwhile.
    bool done;
    struct client_request request;
    struct vyre_error error;
    struct vyre_pool pool;
};

static void let_next_decode(struct tenant *tenant) {
    if (!tenant->decoding && tenant->waiting_to_decode.first)
        connection_mark_runnable(
            OWNER(tenant->waiting_to_decode.first, struct connection, decode_link));
}

static void end_decoding(struct connection *connection) {
    struct decoding *decoding = connection->decoding;
    executable_unref(decoding->request.executable);
    vyre_pool_reset(&decoding->pool);
    free(decoding);
    connection->decoding = NULL;
    connection->tenant->decoding = false;
    let_next_decode(connection->tenant);
}

static void decode_on_worker(uv_work_t *work) {
    struct decoding *decoding = work->data;
    unpack(&decoding->request, decoding->frame);
    build_program(&decoding->request, &decoding->error);
}

static void on_decoded(uv_work_t *work, int status) {
    (void)status;
    struct decoding *decoding = work->data;
    struct connection *connection = decoding->connection;
    struct server *server = connection->server;
    decoding->done = true;
    if (connection->closed)
        end_decoding(connection);
    connection_mark_runnable(connection);
    connection_unref(connection);
    transport_run(server);
}

// A tenant uses one worker at a time, which bounds its memory and its share of the thread pool.
static void start_decoding(struct connection *connection, struct vyre_frame frame) {
    struct tenant *tenant = connection->tenant;
    struct list *queue = &tenant->waiting_to_decode;
    if (!list_has(queue, &connection->decode_link))
        list_append(queue, &connection->decode_link);
    if (tenant->decoding || queue->first != &connection->decode_link)
        return;

    struct decoding *decoding = calloc(1, sizeof *decoding);
    if (!decoding) {
        connection_end(connection, NULL);
        return;
    }
    list_pop(queue);
    decoding->work.data = decoding;
    decoding->connection = connection;
    decoding->frame = frame;
    decoding->request = (struct client_request){.connection = connection, .pool = &decoding->pool};
    connection->decoding = decoding;
    connection->references++;
    tenant->decoding = true;
    uv_queue_work(connection->server->loop, &decoding->work, decode_on_worker, on_decoded);
}

// --- Frames

// This function and the next return false if the request has to wait.
static bool take_decoded(struct connection *connection) {
    if (!connection->decoding->done || !dispatch_request(&connection->decoding->request))
        return false;
    end_decoding(connection);
    return true;
}

static bool take_frame(struct connection *connection, struct vyre_frame frame) {
    struct client_request request = {.connection = connection, .pool = &connection->server->pool};
    bool small = frame.size <= LARGEST_SMALL, taken = false;
    if (small)
        unpack(&request, frame);
    if (!small || (is_load(&request) && request.message->load.len > LARGEST_SMALL_PROGRAM)) {
        start_decoding(connection, frame);
    } else {
        struct vyre_error error;
        build_program(&request, &error);
        taken = dispatch_request(&request);
        executable_unref(request.executable);
    }
    vyre_pool_reset(request.pool);
    return taken;
}

static void refund_frame(struct connection *connection) {
    if (connection->frame_charge)
        account_refund(connection->tenant->account, connection->frame_charge);
    connection->frame_charge = 0;
}

// Checks a frame's size, and charges for a large frame before its body is read. Returns false if
// reading must stop for now.
static bool admit_frame(struct connection *connection, size_t size) {
    struct vyre_error error;
    size_t limit = connection->greeted ? VYRE_MAX_MESSAGE : LARGEST_HELLO;
    if (size > limit) {
        vyre_fail(&error, VYRE_E_PROTOCOL, VYRE_FIX_PROTOCOL,
                  "a message of %zu bytes is over the limit of %zu", size, limit);
        connection_end(connection, &error);
        return false;
    }
    if (size <= LARGEST_SMALL || connection->frame_charge)
        return true;
    if (account_charge(connection->tenant->account, size, &error) == VYRE_OK) {
        connection->frame_charge = size;
        return true;
    }
    if (vyre_queue_size(&connection->pending))
        return false;
    dispatch_drop(connection, &error);
    connection->skipping = VYRE_FRAME_HEADER + size;
    return true;
}

static bool skip_input(struct connection *connection) {
    size_t count = VYRE_MIN(connection->skipping, vyre_queue_size(&connection->channel.in));
    vyre_queue_pop(&connection->channel.in, count);
    connection->skipping -= count;
    return connection->skipping == 0;
}

static void on_next_iteration(uv_idle_t *handle) {
    struct server *server = handle->data;
    uv_idle_stop(handle);
    for (struct link *link; (link = list_pop(&server->yielded));)
        connection_mark_runnable(OWNER(link, struct connection, yielded_link));
    transport_run(server);
}

// Yields to other connections if the time budget is used up. The first call sets `*deadline`.
static bool yields(struct connection *connection, uint64_t *deadline) {
    struct server *server = connection->server;
    uint64_t now = uv_hrtime();
    *deadline = *deadline ? *deadline : now + BUDGET_NS;
    if (now < *deadline)
        return false;
    list_append(&server->yielded, &connection->yielded_link);
    uv_idle_start(&server->next_iteration, on_next_iteration);
    return true;
}

// Returns true if it stopped only because it ran out of input.
static bool take_all(struct connection *connection) {
    uint64_t deadline = 0;
    unsigned count = 0;
    while (!connection->ending && !connection->server->stopping) {
        if (connection->skipping && !skip_input(connection))
            return true;
        struct vyre_frame frame = vyre_channel_peek(&connection->channel);
        if (!admit_frame(connection, frame.size))
            return false;
        if (connection->skipping)
            continue;
        if (!frame.bytes)
            return true;
        if (++count % CLOCK_EVERY == 0 && yields(connection, &deadline))
            return false;
        // A connection that is queued to decode had room when it joined, and must not block others.
        bool is_queued = list_has(&connection->tenant->waiting_to_decode, &connection->decode_link);
        if (!connection->decoding && !is_queued && !connection_has_room(connection))
            return false;
        if (!(connection->decoding ? take_decoded(connection) : take_frame(connection, frame)))
            return false;
        vyre_channel_pop(&connection->channel);
        refund_frame(connection);
    }
    return false;
}

void input_run(struct connection *connection) {
    if (!list_has(&connection->server->yielded, &connection->yielded_link))
        connection->input_paused = !take_all(connection);
}

void input_abandon(struct connection *connection) {
    refund_frame(connection);
    list_remove(&connection->server->yielded, &connection->yielded_link);
    list_remove(&connection->tenant->waiting_to_decode, &connection->decode_link);
    if (connection->decoding && connection->decoding->done)
        end_decoding(connection);
    let_next_decode(connection->tenant);
}
