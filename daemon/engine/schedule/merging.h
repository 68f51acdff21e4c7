// Merging: thin matmuls of several streams that read the same published arrays become one launch.
//
// Each job's gather writes its rows of the left operand, one matmul takes all the rows, and each
// job's scatter computes its epilogue from its rows of the result.
#pragma once

#include "daemon/engine/schedule/scheduler.h"

// --- lockstep.c: which streams go on together

#define MAX_CANDIDATES 256

struct lockstep {
    // The streams that may take part, from the one that the policy picked.
    struct scheduled_stream *streams[MAX_CANDIDATES];
    uint32_t count;
    // Those whose next merge point is this one's go first. There are `together` of them.
    struct scheduled_stream *leader;
    uint32_t together;
    uint32_t until; // The leader's first later point at which another waits, or WHOLE_JOB.
};

// `out` starts zeroed. Returns false if the stream is too far from its next merge point for others
// to wait for it.
bool lockstep_choose(struct scheduled_stream *first, struct lockstep *out);

// --- merge.c: one merged matmul

struct merge {
    struct link link;
    struct vyre_arena arena; // Holds this, and its commands' ranges.
    struct merged_plan *plan;
    struct vyre_chunk *rows, *controls;

    // A member's job has `next_unit` as the unit of its position, until its scatter is submitted.
    struct merge_member {
        struct scheduled_stream *stream;
        uint32_t rows;
    } members[VYRE_MOST_MERGED_ROWS];
    uint32_t count;
    struct command *gathers, *scatters; // In the members' order.
    struct command matmul;
    uint64_t next_unit;
    uint64_t last_serial; // Of the last submission that has had any of its commands.
};

// Makes a merge of as many of the streams as fit, which are all at a point with the same key. One
// whose gather or scatter would need slicing is left out. Returns NULL if those are fewer than two,
// or if its plan or its memory is not ready.
struct merge *merge_create(struct scheduled_stream *const *streams,
                           const struct merge_point *const *points, uint32_t count,
                           uint64_t slice_ns);
// Takes the stream out of its merge, if it has one.
void merge_leave(struct scheduled_stream *stream);
// Destroys the merges that have no members left, and nothing on the device.
void merges_retire(struct scheduler *scheduler);
