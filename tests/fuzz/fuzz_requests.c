// Fuzzes a daemon with what a connection sends after its hello, while another client looks on.
#include "ir/base/math.h"
#include "proto/channel.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/served.h"

#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONFIG "[tenant default]\nmemory = 16MiB\nqueue_depth = 16\ntime_limit = 100ms\n"
#define SECRET "another client's bytes"

enum {
    MOST_FRAMES = 256,
    LARGEST_FRAME = 8192,
    TOKEN_LENGTH = 32,
    PATIENCE_MS = 1000, // An input may ask for endless work, which leaving must stop.
    MOST_LOOKS = 20000, // For what it held to come back, a millisecond apart.
};

static char *socket_path, *config_path;
static struct {
    vyre_client *client;
    vyre_buffer *buffer;
    json_int_t charge; // What the two clients' tenant is charged between inputs.
} witness;

// --- Frames

// Notes where each whole frame starts, and where the last ends. Gives their number.
static size_t find_frames(const uint8_t *data, size_t size, size_t starts[MOST_FRAMES + 1]) {
    size_t count = 0;
    for (starts[0] = 0; count < MOST_FRAMES && size - starts[count] >= VYRE_FRAME_HEADER; count++) {
        uint32_t length;
        memcpy(&length, data + starts[count], sizeof length);
        if (length > size - starts[count] - VYRE_FRAME_HEADER)
            break;
        starts[count + 1] = starts[count] + VYRE_FRAME_HEADER + length;
    }
    return count;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    struct random r = {seed};
    size_t starts[MOST_FRAMES + 1], count = find_frames(data, size, starts);
    size_t which = count ? random_bits(&r) % count : 0;
    size_t at = starts[which], length = count ? starts[which + 1] - at : 0;
    if (!count || length > LARGEST_FRAME || one_in(&r, 16))
        return LLVMFuzzerMutate(data, size, room);
    if (one_in(&r, 8))
        return replace_bytes(data, size, room, at, length, "", 0);

    uint8_t frame[LARGEST_FRAME];
    memcpy(frame, data + at, length);
    uint32_t body = (uint32_t)(length - VYRE_FRAME_HEADER);
    if (!one_in(&r, 4))
        body = (uint32_t)mutate_message(&r, &vyre__request__descriptor, frame + VYRE_FRAME_HEADER,
                                        body, sizeof frame - VYRE_FRAME_HEADER);
    memcpy(frame, &body, sizeof body);
    bool inserts = one_in(&r, 2);
    return replace_bytes(data, size, room, inserts ? starts[random_bits(&r) % (count + 1)] : at,
                         inserts ? 0 : length, frame, VYRE_FRAME_HEADER + body);
}

// --- The witness

static vyre_status ask(vyre_status (*call)(vyre_client *, char **, struct vyre_error *),
                       json_t **answer, struct vyre_error *error) {
    char *text;
    vyre_status status = call(witness.client, &text, error);
    if (status)
        return status;
    if (!(*answer = json_loads(text, 0, NULL)))
        found("this is not JSON: %s", text);
    free(text);
    return VYRE_OK;
}

// Unpublishes everything, and gives the tenant's charge, or -1 while more than that is left.
static vyre_status look(json_int_t *charge, struct vyre_error *error) {
    json_t *list, *entry, *report;
    vyre_status status = ask(vyre_list_published, &list, error);
    if (status)
        return status;
    size_t i;
    json_array_foreach(list, i, entry) {
        vyre_unpublish(witness.client, json_string_value(json_object_get(entry, "name")), NULL);
    }
    json_decref(list);
    if ((status = ask(vyre_daemon_status, &report, error)))
        return status;
    int connections = 0, queued = 0;
    json_unpack(report, "{s:i, s:{s:i}, s:[{s:I}]}", "connections", &connections, "jobs", "queued",
                &queued, "tenants", "memory_bytes", charge);
    *charge = connections == 1 && !queued ? *charge : -1;
    json_decref(report);
    return VYRE_OK;
}

static void call_witness(void) {
    vyre_disconnect(witness.client);
    while (vyre_connect(&(struct vyre_connect_params){.socket = socket_path}, &witness.client,
                        NULL) != VYRE_OK)
        usleep(1000);
    MUST(vyre_buffer_create(witness.client, &(struct vyre_buffer_params){.size = sizeof SECRET},
                            &witness.buffer, &error));
    MUST(vyre_buffer_write(witness.buffer, 0, SECRET, sizeof SECRET, &error));
    MUST(vyre_sync(witness.client, VYRE_FOREVER, &error));
    do
        MUST(look(&witness.charge, &error));
    while (witness.charge < 0);
}

static void question_witness(void) {
    char bytes[sizeof SECRET];
    struct vyre_error error;
    vyre_status status = vyre_buffer_read(witness.buffer, 0, bytes, sizeof bytes, &error);
    if (!status && memcmp(bytes, SECRET, sizeof bytes) != 0)
        found("another client's buffer has changed");
    json_int_t charge = -1;
    for (int looks = 0; !status && !(status = look(&charge, &error)); usleep(1000)) {
        if (charge >= 0 && charge <= witness.charge)
            return;
        if (++looks == MOST_LOOKS)
            found("the charge stays at %lld, not %lld", charge, witness.charge);
    }
    // The two are of one user, who may do that.
    if (!strstr(error.cause, "killed by user"))
        found("another client has noticed: %s", error.cause);
    call_witness();
}

static void finish(void) {
    vyre_disconnect(witness.client);
    stop_serving();
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    compile_if_asked(*argc, *argv);
    socket_path = strdup(private_path("vyre.sock"));
    config_path = strdup(write_file("vyred.ini", CONFIG, strlen(CONFIG)));
    serve_here(socket_path, config_path);
    call_witness();
    return atexit(finish);
}

// --- The connection

static void greet(struct vyre_channel *channel) {
    struct sockaddr_un address;
    MUST(vyre_socket_address(socket_path, &address, &error));
    vyre_channel_open(channel, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    int memory = channel->outgoing_fd = memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (connect(channel->socket, (struct sockaddr *)&address, sizeof address) != 0 ||
        ftruncate(memory, VYRE_MEMFD_MULTIPLE) != 0 || fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK))
        found("cannot connect: %m");
    Vyre__Hello hello = VYRE__HELLO__INIT;
    hello.most_version = VYRE_PROTOCOL_VERSION;
    MUST(vyre_channel_put(channel, &VYRE_REQUEST(HELLO, 0, .hello = &hello)->base, &error));
}

// An offer that was passed outlives its maker, until it is accepted or lapses.
static void accept_offer(ProtobufCBinaryData data) {
    struct vyre_token token = {0};
    vyre_buffer *buffer;
    if (data.len == TOKEN_LENGTH) {
        memcpy(token.text, data.data, data.len);
        vyre_handoff_accept(witness.client, &token, &buffer, NULL);
        vyre_buffer_destroy(buffer);
    }
}

// Gives how far it says that the requests are done.
static uint64_t check_reply(struct vyre_frame frame) {
    Vyre__Reply *reply = vyre__reply__unpack(NULL, frame.size, frame.bytes);
    if (!reply || memmem(frame.bytes, frame.size, SECRET, sizeof SECRET))
        found("a reply is malformed, or holds another client's bytes");
    struct vyre_error error = {0};
    if (reply->error)
        vyre_error_decode(reply->error, &error);
    accepted(error.code, &error);
    accept_offer(reply->data);
    uint64_t done = reply->done;
    vyre__reply__free_unpacked(reply, NULL);
    return done;
}

static void converse(struct vyre_channel *channel, uint64_t last) {
    for (uint64_t done = 0; done < last && vyre_channel_send(channel);) {
        struct pollfd ready = {channel->socket,
                               POLLIN | (vyre_queue_size(&channel->out) ? POLLOUT : 0)};
        if (poll(&ready, 1, PATIENCE_MS) == 0 || vyre_channel_receive(channel, 65536) < 0)
            return;
        for (struct vyre_frame frame; (frame = vyre_channel_peek(channel)).bytes;) {
            uint64_t told = check_reply(frame);
            done = VYRE_MAX(done, told);
            vyre_channel_pop(channel);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t starts[MOST_FRAMES + 1], count = find_frames(data, size, starts);
    // An input that spells the secret would get it back.
    if (!size || count == MOST_FRAMES || memmem(data, size, SECRET, sizeof SECRET / 2))
        return 0;
    struct vyre_channel channel;
    greet(&channel);
    vyre_queue_push(&channel.out, data, starts[count]);
    MUST(vyre_channel_put(&channel, &VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY)->base, &error));
    converse(&channel, count + 2);
    vyre_queue_push(&channel.out, data + starts[count], size - starts[count]);
    vyre_channel_send(&channel);
    vyre_channel_close(&channel);
    question_witness();
    return 0;
}
