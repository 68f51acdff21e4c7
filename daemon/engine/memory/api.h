// The engine's calls for accounts and buffers. See "daemon/engine/engine.h" for their rules.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <vyre/error.h>

struct account; // Pays for memory and device time. Each tenant has one.
struct buffer;  // Counts its references. A job holds its own to those that it uses.

enum priority { PRIORITY_LOW = -1, PRIORITY_NORMAL, PRIORITY_HIGH };

// A step in priority is this factor in weight, so the lowest is slowed but never starved.
#define PRIORITY_FACTOR 8.0

static inline double priority_factor(enum priority priority) {
    return priority < PRIORITY_NORMAL   ? 1 / PRIORITY_FACTOR
           : priority > PRIORITY_NORMAL ? PRIORITY_FACTOR
                                        : 1;
}

// A size, or a percentage of some whole. If neither is set, the default applies.
struct amount {
    uint64_t bytes;
    double percent;
};

// For all accounts together.
struct memory_limits {
    struct amount device; // Of the device's memory.
    struct amount swap;   // Of the host memory that this process may have.
    bool has_no_swap;     // Whatever `swap` says.
    struct amount host;   // Of the host's memory, for all else that accounts are charged for.
};

// Zero means the default.
struct account_limits {
    uint32_t weight;
    enum priority priority;
    uint64_t memory_bytes;   // For all the memory that it causes, on the device and in the daemon.
    uint64_t resident_bytes; // So much of its device memory is never swapped.
    uint64_t time_limit_ns;  // For one stream's work in one submission.
    uint32_t imports;        // Imported buffers at once.
};

struct account_usage {
    uint64_t memory_limit;
    uint64_t device_bytes, host_bytes; // Their sum counts against the limit.
    // The parts of `device_bytes` that are in each place. Dropped scratch is in neither.
    uint64_t resident_bytes, swapped_bytes;
    uint64_t swap_in_bytes, swap_out_bytes; // How much of that has been copied each way so far.
    uint32_t imports;
    uint64_t jobs_queued, device_ns;
    bool suspended; // Its jobs wait for a while, because several have timed out.
};

// The account lives on while anything is charged to it. Accepts NULL.
void account_release(struct account *account);

// For memory that the caller holds on the account's behalf, programs included. The engine itself
// charges for buffers, scratch, jobs and recordings. Fails with VYRE_E_QUOTA.
vyre_status account_charge(struct account *account, uint64_t bytes, struct vyre_error *error);
void account_refund(struct account *account, uint64_t bytes);

// The device can use a shared file directly only if its length is a multiple of this.
#define IMPORT_ALIGNMENT 65536

struct buffer *buffer_ref(struct buffer *buffer);
void buffer_unref(struct buffer *buffer); // Accepts NULL.
uint64_t buffer_bytes(const struct buffer *buffer);
