// Frames and descriptors cross a socket intact, however the bytes are cut up.
#include "proto/channel.h"
#include "tests/support/suite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static struct vyre_channel near, far;

static void open_pair(void) {
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    vyre_channel_open(&near, ends[0]);
    vyre_channel_open(&far, ends[1]);
}

static void close_pair(void) {
    vyre_channel_close(&near);
    vyre_channel_close(&far);
}

static void put_reply(uint64_t serial, size_t size) {
    Vyre__Reply reply = VYRE__REPLY__INIT;
    reply.serial = serial;
    reply.data = (ProtobufCBinaryData){size, memset(malloc(size + 1), (int)serial, size)};
    ck_assert_int_eq(vyre_channel_put(&near, &reply.base, NULL), VYRE_OK);
    free(reply.data.data);
}

START_TEST(frames_arrive_whole_and_in_order) {
    enum { COUNT = 40 };
    size_t read_size = (size_t[]){1, 7, 4096, 1 << 20}[_i], unit = read_size < 100 ? 1 : 300;
    for (uint64_t serial = 0; serial < COUNT; serial++)
        put_reply(serial, serial * serial * unit);

    for (uint64_t serial = 0; serial < COUNT; serial++) {
        while (!vyre_channel_peek(&far).bytes)
            if (!vyre_channel_send(&near) || vyre_channel_receive(&far, read_size) < 0)
                ck_abort_msg("the connection ended");
        struct vyre_frame frame = vyre_channel_peek(&far);
        Vyre__Reply *reply = vyre__reply__unpack(NULL, frame.size, frame.bytes);
        ck_assert_uint_eq(reply->serial, serial);
        ck_assert_uint_eq(reply->data.len, serial * serial * unit);
        ck_assert(!serial || reply->data.data[reply->data.len - 1] == serial);
        vyre__reply__free_unpacked(reply, NULL);
        vyre_channel_pop(&far);
    }
    ck_assert_int_eq(vyre_channel_receive(&far, 1), 0);
}
END_TEST

START_TEST(the_frame_is_a_little_endian_length_and_a_message) {
    put_reply(5, 1);
    ck_assert_uint_eq(vyre_queue_size(&near.out), 9);
    ck_assert_mem_eq(vyre_queue_front(&near.out), "\x05\0\0\0\x10\x05\x22\x01\x05", 9);
}
END_TEST

START_TEST(descriptors_come_in_order_and_only_so_many) {
    for (int i = 0; i <= VYRE_MAX_WAITING_FDS; i++) {
        near.outgoing_fd = open("/dev/null", i % 2 ? O_WRONLY : O_RDONLY);
        put_reply(1, 1);
        ck_assert(vyre_channel_send(&near));
        ck_assert_int_eq(near.outgoing_fd, -1);
        ck_assert((vyre_channel_receive(&far, 100) > 0) == (i < VYRE_MAX_WAITING_FDS));
    }
    for (int i = 0; far.incoming_count; i++) {
        ck_assert_int_eq(fcntl(far.incoming_fds[0], F_GETFL) & O_ACCMODE,
                         i % 2 ? O_WRONLY : O_RDONLY);
        ck_assert_int_eq(fcntl(far.incoming_fds[0], F_GETFD), FD_CLOEXEC);
        vyre_channel_pop_fd(&far);
    }
}
END_TEST

START_TEST(a_closed_peer_raises_no_signal) {
    vyre_channel_close(&far);
    put_reply(1, 1);
    ck_assert(!vyre_channel_send(&near));
    ck_assert_int_eq(vyre_channel_receive(&near, 1), -1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("channel");
    TCase *tests = tcase_create("all");
    tcase_add_checked_fixture(tests, open_pair, close_pair);
    tcase_add_loop_test(tests, frames_arrive_whole_and_in_order, 0, 4);
    tcase_add_test(tests, the_frame_is_a_little_endian_length_and_a_message);
    tcase_add_test(tests, descriptors_come_in_order_and_only_so_many);
    tcase_add_test(tests, a_closed_peer_raises_no_signal);
    suite_add_tcase(suite, tests);
    return suite;
}
