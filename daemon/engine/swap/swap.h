// The swap layer: decides whose buffers are on the device, and moves them. See docs/memory.md.
//
// A job *claims* its buffers. The claim is *admitted* once room has been promised to them all,
// which may make other buffers leave, and is *granted* once they have all arrived. A claim that
// waits holds nothing, and a granted one ends by itself, so no two can wait for each other.
//
// Only swapper_review() takes a buffer from its place, or gives it a copy that a write would
// outdate. So between two reviews, a claim that repeats one that was granted is *renewed* without a
// look at its buffers. If it lasts until the next review, that pins them.
#pragma once

#include "daemon/engine/memory/memory.h"

struct claim;
struct move;

struct swapper {
    struct memory *memory;
    struct list waiting, admitted; // Working sets, by their claims' states, oldest first.
    uint64_t review_at;            // When a turn may next end, or NEVER.
    struct list renewed;           // Granted claims whose buffers are not pinned yet.
    uint64_t reviews;              // How many have begun.
    uint64_t last_mark;

    // Has the device carry a move out, and calls move_finish() later. False if memory ran out.
    bool (*start_move)(struct swapper *swapper, struct move *move);
    uint64_t moves_out;          // Those that are under way.
    double moved_bytes, move_ns; // Over the bus so far.
    uint64_t compacted_bytes;

    struct waiter growth;
    struct vyre_error failure; // Of a move or a growth, since the last review.
    bool lacks_room;           // Some buffer that has been promised room could not be given it yet.
    bool has_forced;           // Victims have been chosen out of turn, and nothing has moved since.

    // Why the buffers that are relocating do so. See compaction.c.
    enum relocation { RELOCATION_WINDOW, RELOCATION_BLOCKS, RELOCATION_SLAB } relocation;
    struct list window;      // The chunks that were free in it, which are kept from other uses.
    uint64_t no_slabs_until; // Their gaps have kept a job from fitting.
};

// What one stream has on the device. It starts zeroed but for the first five.
struct working_set {
    struct swapper *swapper;
    struct account *account;
    uint64_t id;
    enum priority priority; // The account's applies, if that is lower.
    // Its claim has been granted, or has failed with this error.
    void (*resume)(struct claim *claim, const struct vyre_error *error);
    struct lru lru;

    struct claim *claim; // The one that waits or is admitted, or NULL.
    struct link link;
    uint64_t claimed_at;
    uint64_t missing;   // The bytes of its buffers that have no promise of room.
    bool is_swapping;   // That claim waits for more than a pool's growth.
    uint64_t waited_ns; // By such claims, before this one.

    // See turns.c.
    bool has_jobs, has_turn;
    uint64_t idle_since, patience_ns;
    uint64_t eviction_ns;   // If it has lost buffers while idle: the time of that switch.
    uint64_t turn_start;    // Less the time for which it has been loading.
    uint64_t loading_since; // Or 0.
    uint64_t moved;         // The bytes that its last turn has cost.
};

// A job's need of device memory. It starts zeroed.
struct claim {
    enum claim_state { CLAIM_NONE, CLAIM_WAITING, CLAIM_ADMITTED, CLAIM_GRANTED } state;
    struct working_set *set;
    const struct buffer_use *uses;
    size_t use_count;
    const struct scratch *scratch;
    struct vyre_chunk **arguments; // It is given a chunk of this size, unless it has one.
    uint64_t argument_bytes;

    // Once it is granted:
    uint64_t placement;   // The latest among its buffers. It may be 0 if it was renewed.
    uint64_t recalled_at; // Since when other buffers may have been waiting for it to end, or 0.
    struct link link;     // While it is renewed.
};

// When the same needs were last found to be met. It starts zeroed.
struct claim_check {
    uint64_t reviews; // The swapper's, at that time.
    uint64_t expires_at;
};

static inline struct buffer *claim_buffer(const struct claim *claim, size_t index) {
    return index < claim->use_count ? claim->uses[index].buffer
                                    : claim->scratch->buffers[index - claim->use_count];
}

// Visits a buffer once for each use of it.
#define EACH_CLAIMED(item, claim)                                                             \
    for (size_t item##_index = 0; item##_index < (claim)->use_count + (claim)->scratch->held; \
         item##_index++)                                                                      \
        for (struct buffer *item = claim_buffer(claim, item##_index);                         \
             item && buffer_is_device_memory(item); item = NULL)

// The stream that last used a buffer, or that is having it moved. NULL if that has gone.
static inline struct working_set *user_of(const struct buffer *buffer) {
    return buffer->lru == &buffer->account->unused ? NULL
                                                   : OWNER(buffer->lru, struct working_set, lru);
}

static inline enum priority working_set_priority(const struct working_set *set) {
    return VYRE_MIN(set->priority, set->account->limits.priority);
}

#define RECENT_NS SECOND

// Whether it is likely to be used again soon. For a stream that waits, time stands still.
static inline bool buffer_is_recent(const struct buffer *buffer) {
    const struct working_set *user = user_of(buffer);
    uint64_t now = user && user->claim ? user->claimed_at : buffer->account->memory->env->now;
    return buffer->pins || now < buffer->used_at + RECENT_NS;
}

// The job that creates it is going to zero it.
static inline bool buffer_is_new(const struct buffer *buffer) {
    return buffer->creator && !buffer->chunk;
}

// Scratch holds nothing between jobs, so it can leave without a copy.
static inline bool buffer_needs_copy(const struct buffer *buffer) {
    return !buffer->copy.first && (buffer->kind != BUFFER_SCRATCH || buffer->keeps);
}

// While data is swapped, this much is left free, so that a small new buffer need not wait.
static inline uint64_t swapper_margin(const struct swapper *swapper) {
    return memory_room(swapper->memory) / 50;
}

// Whether a buffer of this size should go in a slab.
static inline bool swapper_wants_slab(const struct swapper *swapper, uint64_t size) {
    const struct memory *memory = swapper->memory;
    return memory_is_swapping(memory) && size <= memory_largest_slab(memory) &&
           memory->env->now >= swapper->no_slabs_until;
}

// For a new slab, at least this much is freed.
static inline uint64_t swapper_least_slab(const struct swapper *swapper) {
    return VYRE_MIN(memory_room(swapper->memory) / 8, memory_largest_slab(swapper->memory));
}

static inline bool swapper_is_relocating(const struct swapper *swapper) {
    return swapper->memory->bytes_in[RESIDENCE_RELOCATING] > 0;
}

// --- pager.c: what the loop calls

void swapper_init(struct swapper *swapper, struct memory *memory); // It starts zeroed.
bool swapper_is_due(const struct swapper *swapper);
// Admits claims, starts moves and grants claims, as far as it can now.
void swapper_review(struct swapper *swapper);

// --- claims.c

// Returns true once the claim is granted. Otherwise the working set will be resumed. Claims may
// share a `check` only if they have the same working set, buffers and arguments.
bool claim_acquire(struct claim *claim, struct claim_check *check);
void claim_release(struct claim *claim); // In any state.
// Call it now and then. Returns true once a granted claim has kept other buffers waiting for long.
bool claim_poll_recall(struct claim *claim);
// Says whether its job has data in its scratch, while it is not granted.
void claim_keep_scratch(const struct claim *claim, bool keeps);

void claims_pin_renewed(struct swapper *swapper); // A review does this first.
bool claim_grant_if_ready(struct claim *claim);   // For an admitted one.
void claim_fail(struct claim *claim, const struct vyre_error *error);

// For how long its claims have waited for swapping, until `now`.
uint64_t working_set_waited(const struct working_set *set, uint64_t now);
void working_set_close(struct working_set *set); // It must have no claim.

// --- admission.c

// Admits the claims that wait, as far as it can, and fails those that could never fit.
void swapper_admit(struct swapper *swapper);

// --- turns.c

void working_set_note_jobs(struct working_set *set, bool has_jobs, uint64_t now);
// Whether it has jobs, or is expected to have one in a moment.
bool working_set_is_active(const struct working_set *set);
// Whether one working set's turn keeps its buffers from another. If so, a review is scheduled.
bool turn_protects(struct working_set *holder, struct working_set *claimant);
// Whether some turn protects against this working set, which has none itself.
bool turn_is_anothers(struct working_set *set);
// Says that buffers were taken from a working set, for a switch that moves so many bytes.
void turn_note_eviction(struct working_set *victim, uint64_t bytes);
// For a claim that is being admitted, and will move so many bytes.
void turn_begin_loading(struct working_set *set, uint64_t bytes, bool may_begin_turn);
void turn_end_loading(struct working_set *set);

// --- victims.c

struct eviction {
    struct swapper *swapper;
    struct working_set *claimant; // Or NULL.
    uint64_t needed;              // The bytes that must leave.
    uint64_t own_missing;         // The bytes that the claimant's account is about to be promised.
    uint64_t mark;                // Buffers with this stay. Never 0.
    bool is_thrashing;            // The claimant lacks buffers that it has only just used.
    bool is_modest; // It takes only idle and busy buffers, and less than is needed if it must.
    bool is_forced; // It ignores turns, and takes less than is needed if it must.

    // The results.
    uint64_t copied;   // The bytes that must go over the bus.
    bool takes_active; // It takes buffers that another stream is using.
    bool meets_turn;   // Some buffers were protected by another stream's turn.
};

// Makes the victims leave. If there are too few, it changes nothing and returns false.
bool evict(struct eviction *eviction);

// --- moves.c

enum move_kind { MOVE_OUT, MOVE_IN, MOVE_ZERO, MOVE_ACROSS };

// One buffer's way to its copy, from there, from nothing, or to another chunk.
struct move {
    enum move_kind kind;
    struct buffer *buffer;    // Holds a reference.
    struct vyre_chunk *chunk; // Its new one, unless it moves out.
    struct link link;         // For whoever carries it out.
};

// If this fails, it frees the chunk and sets the swapper's `failure`.
void move_start(struct swapper *swapper, enum move_kind kind, struct buffer *buffer,
                struct vyre_chunk *chunk);
// It frees the move.
void move_finish(struct swapper *swapper, struct move *move, const struct vyre_error *error,
                 uint64_t device_ns);

// --- compaction.c
//
// Each compact_*() has some buffers relocated, or returns false if that would gain nothing.
// Every chunk must belong to a resident buffer that is not moving.

// Clears so many bytes in a row in a slab. The buffers that were there go to other gaps.
bool compact_window(struct swapper *swapper, uint64_t size);
// Empties the blocks that have the largest gaps, into other gaps and a block of just the right
// size.
bool compact_blocks(struct swapper *swapper);
// The same for a slab that is at least half empty.
bool compact_sparse_slab(struct swapper *swapper);
// Empties the slab that has the largest gaps, by way of swap, since the device has no room for
// that.
bool compact_through_swap(struct swapper *swapper);

void compaction_cancel(struct swapper *swapper);
void compaction_end(struct swapper *swapper); // Once no buffer is relocating.

// --- stalls.c

// For when nothing is under way, though claims, buffers or a ceiling may still wait: finds room for
// a chunk of `lacking` bytes, or else fails the oldest claim.
void swapper_end_stall(struct swapper *swapper, uint64_t lacking);
