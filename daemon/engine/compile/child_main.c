// The program of a compile child: it runs shaderc, and then the driver's compiler.
#include "daemon/engine/base/environment.h"
#include "daemon/engine/compile/api.h"
#include "daemon/engine/compile/messages.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

struct compilers {
    struct shaderc_compiler *shaderc;
    struct vyre_device *device; // Opened for the first pipeline.
};

bool is_compile_child(int argc, char **argv) {
    return argc == 2 && strcmp(argv[1], COMPILE_CHILD_FLAG) == 0;
}

// Makes this the first process to be killed when memory is short, and ties it to the daemon.
// Returns false if the daemon has gone already.
static bool set_up_process(void) {
    // The daemon ends its children itself, after the compiles that a drain waits for.
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        dprintf(fd, "1000");
        close(fd);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) == 0;
}

static vyre_status make_pipeline(struct compilers *compilers, const struct compile_request *request,
                                 struct vyre_binary binary, struct vyre_string *cache,
                                 struct vyre_error *error) {
    struct vyre_device_params device = {.choice = request->device,
                                        .cache_uuid = request->cache_uuid,
                                        .masked = request->masked | VYRE_CAN_SECOND_QUEUE};
    struct vyre_error why;
    if (!compilers->device && vyre_device_open(&device, &compilers->device, &why))
        return vyre_fail(error, why.code,
                         "Try again when memory is free. If the driver was upgraded while vyred "
                         "ran, restart vyred or the machine.",
                         "the compiler could not open the device: %s", why.cause);
    uint64_t began = uv_hrtime();
    vyre_status status =
        vyre_pipeline_precompile(compilers->device, request->layout, binary, cache, error);
    // Mesa writes its disk cache when the machine is idle, or when the device is closed. That is
    // worth waiting for if the daemon would otherwise be held up by a long compile of its own.
    if (vyre_device_properties(compilers->device)->compiles_on_launch &&
        uv_hrtime() - began > SECOND) {
        vyre_device_close(compilers->device);
        compilers->device = NULL;
    }
    return status;
}

static void answer(struct compilers *compilers, const struct compile_request *request,
                   const char *glsl, FILE *replies) {
    struct vyre_string spirv = {0}, cache = {0};
    struct compile_reply reply = {0};
    if (vyre_shaderc_compile(compilers->shaderc, glsl, &spirv, &reply.error) == VYRE_OK &&
        request->makes_pipeline)
        make_pipeline(compilers, request, (struct vyre_binary){spirv.text, spirv.length}, &cache,
                      &reply.error);
    reply.spirv_size = spirv.length;
    reply.cache_size = cache.length;
    fwrite(&reply, sizeof reply, 1, replies);
    fwrite(spirv.text ? spirv.text : "", 1, spirv.length, replies);
    fwrite(cache.text ? cache.text : "", 1, cache.length, replies);
    vyre_string_free(&spirv);
    vyre_string_free(&cache);
}

static void *serve(void *argument) {
    struct compilers *compilers = argument;
    struct vyre_string idle = {0};
    // shaderc's first compile is slow, and this one runs while the daemon opens the device.
    vyre_shaderc_compile(compilers->shaderc, vyre_glsl_idle, &idle, NULL);
    vyre_string_free(&idle);

    FILE *replies = fdopen(STDIN_FILENO, "w");
    struct compile_request request;
    while (replies && fflush(replies) == 0 && fread(&request, sizeof request, 1, stdin)) {
        char *glsl = malloc(request.glsl_size);
        bool whole = glsl && fread(glsl, request.glsl_size, 1, stdin);
        if (whole)
            answer(compilers, &request, glsl, replies);
        free(glsl);
        if (!whole)
            break;
    }
    return NULL;
}

int compile_child_main(void) {
    if (!set_up_process())
        return EXIT_FAILURE;
    struct compilers compilers = {.shaderc = vyre_shaderc_create()};
    pthread_t thread; // It has a larger stack than this one.
    bool started = compilers.shaderc && !thread_start(&thread, serve, &compilers, NULL);
    if (started)
        pthread_join(thread, NULL);
    vyre_device_close(compilers.device);
    vyre_shaderc_destroy(compilers.shaderc);
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
