// Sets up, and afterwards checks, the data that is moved while faults are injected.
#include "tests/faults/moves.h"

#include "tests/daemon/fixture.h"

enum { MOST_BUFFERS = 16 };

// A stated quota may take the part of the device that is kept for newcomers.
#define QUOTA "[tenant default]\nmemory = 256MiB\n"

// Two of the buffers fill the device, and leave no room for the run's scratch.
const struct scene swapping_scene = {"[daemon]\nmemory = 256KiB\nswap = 32MiB\n" QUOTA, 3,
                                     116 * KIB, false, run_swapping};
// The run's buffer fits only once some of the gaps have been closed.
const struct scene compacting_scene = {"[daemon]\nmemory = 4MiB\nswap = 0\n" QUOTA, MOST_BUFFERS,
                                       4 * KIB, true, run_compacting};

static uint32_t *words_of(const struct scene *scene, size_t index) {
    uint32_t *words = malloc(scene->size);
    ck_assert_ptr_nonnull(words);
    for (size_t i = 0; i < scene->size / 4; i++)
        words[i] = published_word(index, i);
    return words;
}

void scene_publish(const struct scene *scene) {
    vyre_client *owner = test_daemon_connect(&vyred);
    struct vyre_tensor tensors[MOST_BUFFERS];
    char names[MOST_BUFFERS][2] = {0};
    for (size_t i = 0; i < scene->count; i++) {
        names[i][0] = (char)('a' + i);
        tensors[i] = (struct vyre_tensor){
            names[i], VYRE_U32, {1, {(int64_t)scene->size / 4}}, new_buffer(owner, scene->size)};
        uint32_t *words = words_of(scene, i);
        ck_assert_ok(vyre_buffer_write(tensors[i].buffer, 0, words, scene->size, &error));
        // It goes with its owner, and its bytes must not show in anyone's new buffer.
        if (scene->has_gaps)
            ck_assert_ok(
                vyre_buffer_write(new_buffer(owner, scene->size), 0, words, scene->size, &error));
        free(words);
    }
    struct vyre_publish_params params = {RUN_PUBLICATION, tensors, scene->count};
    ck_assert_ok(vyre_publish(owner, &params, &error));
    vyre_disconnect(owner);
    await_status("memory.buffer_bytes", (int64_t)(scene->count * scene->size));
}

void scene_check(const struct scene *scene) {
    vyre_client *reader = test_daemon_connect(&vyred);
    vyre_publication *publication;
    ck_assert_ok(vyre_attach(reader, RUN_PUBLICATION, &publication, &error));
    uint32_t *got = malloc(scene->size);
    ck_assert_ptr_nonnull(got);
    for (size_t i = 0; i < scene->count; i++) {
        uint32_t *wanted = words_of(scene, i);
        vyre_buffer *buffer = vyre_publication_tensor(publication, i)->buffer;
        ck_assert_ok(vyre_buffer_read(buffer, 0, got, scene->size, &error));
        ck_assert_msg(memcmp(got, wanted, scene->size) == 0, "buffer %zu has changed", i);
        free(wanted);
    }
    free(got);
    vyre_disconnect(reader);
    ck_assert_int_le(test_status_number(client, "memory.allocated_bytes"),
                     test_status_number(client, "memory.limit_bytes"));
}
