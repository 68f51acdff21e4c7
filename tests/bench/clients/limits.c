// bench-limits: for each flood, what it costs at its limit and at a tenth of it, and to be refused.
#include "must.h"
#include "target.h"

#include "proto/program.h"
#include "tests/limits/floods.h"
#include "tests/support/process.h"
#include "vulkan/backend.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <vyre/ops.h>

// In processor time, which other processes disturb less.
static double ms_since(clock_t began) {
    return 1e3 * (double)(clock() - began) / CLOCKS_PER_SEC;
}

// From text to GLSL. The planner may find that the kernels it would make pass a limit.
static double time_to_take(const struct flood *flood, int times) {
    struct vyre_string text = flood_text(flood, times);
    clock_t began = clock();
    vyre_program *sent, *received;
    ProtobufCBinaryData bytes;
    struct vyre_plan *plan = NULL;
    MUST(vyre_parse(text.text, text.length, NULL, 0, &sent, &error));
    MUST(vyre_program_encode(sent, &bytes, &error));
    MUST(vyre_program_decode(bytes.data, bytes.len, &received, &error));
    struct vyre_error error;
    if (vyre_plan_create(received, &desktop_gpu, NULL, &plan, &error) && error.code != VYRE_E_LIMIT)
        exit_with_error(&error);
    for (uint32_t i = 0; plan && i < plan->step_count; i++)
        if (plan->steps[i].kind == VYRE_STEP_LAUNCH)
            free(vyre_glsl_generate(plan->steps[i].kernel, &desktop_gpu));
    return ms_since(began);
}

static void measure(const struct flood *flood) {
    struct vyre_string text = flood_text(flood, INT_MAX);
    int64_t before = process_memory(getpid(), "VmHWM:");
    clock_t began = clock();
    vyre_program *program;
    if (vyre_parse(text.text, text.length, NULL, 0, &program, NULL) != VYRE_E_LIMIT)
        errx(1, "%s: %zu bytes were not refused", flood->name, text.length);
    printf("\"refusal_ms\": %f, ", ms_since(began));
    printf("\"refusal_bytes\": %lld, ", (long long)(process_memory(getpid(), "VmHWM:") - before));
    printf("\"tenth_ms\": %f, ", time_to_take(flood, flood->most / 10));
    printf("\"ms\": %f, \"most\": %d}", time_to_take(flood, flood->most), flood->most);
}

int main(void) {
    for (size_t i = 0; i < flood_count; i++) {
        printf("%s{\"name\": \"%s\", ", i ? ",\n" : "[", floods[i].name);
        fflush(stdout);
        // Each has a process of its own, for its peak of memory.
        if (fork() == 0) {
            measure(&floods[i]);
            return 0;
        }
        int status;
        if (wait(&status) < 0 || status != 0)
            return 1;
    }
    puts("]");
    return 0;
}
