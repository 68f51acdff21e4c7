// Data that a daemon holds before a fault, placed so that a typical run makes the daemon move it.
#pragma once

#include "tests/faults/runs.h"

struct scene {
    const char *config;
    size_t count, size; // Of the buffers that stay.
    bool has_gaps;      // Another buffer has been freed after each of them.
    typical_run *run;
};

extern const struct scene swapping_scene, compacting_scene;

// Publishes the buffers as RUN_PUBLICATION. Any trouble fails the test, here and below.
void scene_publish(const struct scene *scene);
// Reads every byte of them.
void scene_check(const struct scene *scene);
