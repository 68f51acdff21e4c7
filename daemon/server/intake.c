// Turns a connection's input into requests, decoding the large ones off the loop.
#include "daemon/server/intake.h"

#include "daemon/server/request.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "proto/program.h"

#include <stdlib.h>

enum {
    LARGEST_HELLO = 4 << 10,
    // Above this a message is charged to the tenant while it arrives, and unpacked on a worker.
    LARGEST_SMALL = 96 << 10,
    // A program of up to some 100 instructions is built in less time than a worker takes to wake.
    LARGEST_SMALL_PROGRAM = 1 << 10,
    // A few bytes can ask for much work, so each connection's turn is bounded in time as well.
    TURN_NS = 200 * 1000,
    CLOCK_EVERY = 4, // Requests.
};

// --- Decoding

// Safe on any thread. `message` is NULL if it is malformed.
static void unpack(struct request *request, struct vyre_frame frame) {
    request->message =
        vyre_pool_unpack(request->pool, &vyre__request__descriptor, frame.bytes, frame.size);
}

static bool is_load(const struct request *request) {
    return request->message && request->message->kind_case == VYRE__REQUEST__KIND_LOAD;
}

// Likewise. If the program is faulty, `executable` is NULL and `fault` says why.
static void build_program(struct request *request, struct vyre_error *fault) {
    const ProtobufCBinaryData *bytes = &request->message->load;
    vyre_program *program;
    request->fault = fault;
    if (vyre_program_decode(bytes->data, bytes->len, &program, fault) == VYRE_OK &&
        !(request->executable = vyre_executable_create(program)))
        vyre_out_of_memory(fault);
}

struct decoding {
    uv_work_t work;
    struct connection *connection;
    struct vyre_frame frame; // Nothing is read meanwhile, so it stays where it is.
    bool done;
    struct request request;
    struct vyre_error fault;
    struct vyre_pool pool;
};

static void let_next_decode(struct tenant *tenant) {
    if (!tenant->decoding && tenant->waiting_to_decode.first)
        connection_unsettle(OWNER(tenant->waiting_to_decode.first, struct connection, decode_link));
}

static void end_decoding(struct connection *connection) {
    struct decoding *decoding = connection->decoding;
    vyre_executable_unref(decoding->request.executable);
    vyre_pool_reset(&decoding->pool);
    free(decoding);
    connection->decoding = NULL;
    connection->tenant->decoding = false;
    let_next_decode(connection->tenant);
}

static void decode_on_worker(uv_work_t *work) {
    struct decoding *decoding = work->data;
    unpack(&decoding->request, decoding->frame);
    if (is_load(&decoding->request))
        build_program(&decoding->request, &decoding->fault);
}

static void on_decoded(uv_work_t *work, int status) {
    (void)status;
    struct decoding *decoding = work->data;
    struct connection *connection = decoding->connection;
    struct server *server = connection->server;
    decoding->done = true;
    if (connection->closed)
        end_decoding(connection);
    connection_unsettle(connection);
    connection_unhold(connection);
    connections_settle(server);
}

// A tenant has one worker at most, which bounds both its memory here and its share of the pool.
static void start_decoding(struct connection *connection, struct vyre_frame frame) {
    struct tenant *tenant = connection->tenant;
    struct list *line = &tenant->waiting_to_decode;
    if (!list_has(line, &connection->decode_link))
        list_append(line, &connection->decode_link);
    if (tenant->decoding || line->first != &connection->decode_link)
        return;

    struct decoding *decoding = calloc(1, sizeof *decoding);
    if (!decoding) {
        connection_end(connection, NULL);
        return;
    }
    list_pop(line);
    decoding->work.data = decoding;
    decoding->connection = connection;
    decoding->frame = frame;
    decoding->request = (struct request){.connection = connection, .pool = &decoding->pool};
    connection->decoding = decoding;
    connection->holds++;
    tenant->decoding = true;
    uv_queue_work(&connection->server->loop, &decoding->work, decode_on_worker, on_decoded);
}

// --- Frames

// These two give false if the request has to wait.
static bool take_decoded(struct connection *connection) {
    if (!connection->decoding->done || !request_take(&connection->decoding->request))
        return false;
    end_decoding(connection);
    return true;
}

static bool take_frame(struct connection *connection, struct vyre_frame frame) {
    struct request request = {.connection = connection, .pool = &connection->server->pool};
    bool small = frame.size <= LARGEST_SMALL, taken = false;
    if (small)
        unpack(&request, frame);
    if (!small || (is_load(&request) && request.message->load.len > LARGEST_SMALL_PROGRAM)) {
        start_decoding(connection, frame);
    } else {
        struct vyre_error fault;
        if (is_load(&request))
            build_program(&request, &fault);
        taken = request_take(&request);
        vyre_executable_unref(request.executable);
    }
    vyre_pool_reset(request.pool);
    return taken;
}

static void refund_frame(struct connection *connection) {
    if (connection->frame_charge)
        vyre_account_refund(connection->tenant->account, connection->frame_charge);
    connection->frame_charge = 0;
}

// Decides by its header whether to let a frame arrive. False if that has to wait.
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
    if (vyre_account_charge(connection->tenant->account, size, &error) == VYRE_OK) {
        connection->frame_charge = size;
        return true;
    }
    if (vyre_queue_size(&connection->pending))
        return false;
    request_drop(connection, &error);
    connection->skipping = VYRE_FRAME_HEADER + size;
    return true;
}

static bool skip_input(struct connection *connection) {
    size_t count = VYRE_MIN(connection->skipping, vyre_queue_size(&connection->channel.in));
    vyre_queue_pop(&connection->channel.in, count);
    connection->skipping -= count;
    return connection->skipping == 0;
}

static void on_next_turn(uv_idle_t *handle) {
    struct server *server = handle->data;
    uv_idle_stop(handle);
    for (struct link *link; (link = list_pop(&server->yielded));)
        connection_unsettle(OWNER(link, struct connection, yielded_link));
    connections_settle(server);
}

// `turn_end` starts as 0.
static bool yields(struct connection *connection, uint64_t *turn_end) {
    struct server *server = connection->server;
    uint64_t now = uv_hrtime();
    *turn_end = *turn_end ? *turn_end : now + TURN_NS;
    if (now < *turn_end)
        return false;
    list_append(&server->yielded, &connection->yielded_link);
    uv_idle_start(&server->next_turn, on_next_turn);
    return true;
}

// False if what stops it is anything but the lack of input.
static bool take_all(struct connection *connection) {
    uint64_t turn_end = 0;
    unsigned count = 0;
    while (!connection->ending && !connection->server->ending.code) {
        if (connection->skipping && !skip_input(connection))
            return true;
        struct vyre_frame frame = vyre_channel_peek(&connection->channel);
        if (!admit_frame(connection, frame.size))
            return false;
        if (connection->skipping)
            continue;
        if (!frame.bytes)
            return true;
        if (++count % CLOCK_EVERY == 0 && yields(connection, &turn_end))
            return false;
        // One that is in line to decode had room when it joined, and must not hold up the line.
        bool in_line = list_has(&connection->tenant->waiting_to_decode, &connection->decode_link);
        if (!connection->decoding && !in_line && !connection_has_room(connection))
            return false;
        if (!(connection->decoding ? take_decoded(connection) : take_frame(connection, frame)))
            return false;
        vyre_channel_pop(&connection->channel);
        refund_frame(connection);
    }
    return false;
}

void intake_run(struct connection *connection) {
    if (!list_has(&connection->server->yielded, &connection->yielded_link))
        connection->stalled = !take_all(connection);
}

void intake_abandon(struct connection *connection) {
    refund_frame(connection);
    list_remove(&connection->server->yielded, &connection->yielded_link);
    list_remove(&connection->tenant->waiting_to_decode, &connection->decode_link);
    if (connection->decoding && connection->decoding->done)
        end_decoding(connection);
    let_next_decode(connection->tenant);
}
