// How a matmul on cooperative matrices is spread over subgroups.
#pragma once

#include "ir/plan.h"

// Up to this many rows, the bits of a row of x @ w do not depend on how many rows x has. Whatever
// decides the order of its sums is chosen as if there were VYRE_TYPICAL_ROWS.
enum { VYRE_MOST_THIN_ROWS = 64, VYRE_TYPICAL_ROWS = 32, VYRE_MOST_THIN_PARTS = 32 };

// Some drivers cut long loops short, and a merged matmul could not report that. None does for a
// part of this depth.
enum { VYRE_LONGEST_SAFE_PART = 1 << 16 };

enum { VYRE_MOST_TILINGS = 4, VYRE_WIDEST_BLOCK = 4, VYRE_MOST_PREFETCHES = 4 };

// That of a MATMUL in a prepared program.
struct vyre_matmul_shape vyre_matmul_shape_at(const struct vyre_instr *instrs, vyre_value matmul);

// Whether it is a thin matmul, or the parts of one.
bool vyre_is_thin(const struct vyre_instr *instrs, vyre_value matmul);

// Sizes are counted in matrices. Each pair is for the rows, and then the columns.
struct vyre_matmul_tiling {
    uint32_t subgroups[2];
    uint32_t block[2];   // A subgroup's accumulators.
    uint32_t step;       // How much of K the workgroup takes at a time.
    uint32_t splits;     // This many subgroups take turns along K for each block.
    uint32_t prefetches; // How many steps are on their way from memory at once.
    // The operands go from memory straight to the matrices, with no panels. Only this and the
    // splits change a result's bits.
    bool direct;
};

static inline uint32_t vyre_tile_size(const struct vyre_matmul_tiling *t, uint32_t side, int s) {
    return t->subgroups[s] * t->block[s] * side;
}

static inline uint32_t vyre_count_subgroups(const struct vyre_matmul_tiling *t) {
    return t->subgroups[0] * t->subgroups[1] * t->splits;
}

// Whether a tiling may be direct, as a thin matmul's then is. Its left operand should lie along K.
bool vyre_can_be_direct(const struct vyre_target *target, const struct vyre_matmul_shape *shape);

// The `held_rows` that a shape would have, or 0 if its left operand is too large to hold.
uint32_t vyre_count_held_rows(const struct vyre_target *target,
                              const struct vyre_matmul_shape *shape);

// The lines of the left operand's panel. If it is held, its rows take a line each for each step.
uint32_t vyre_left_lines(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                         const struct vyre_matmul_tiling *t);

// The units of shared memory that a workgroup takes.
uint32_t vyre_matmul_units(const struct vyre_target *target, const struct vyre_matmul_shape *shape,
                           const struct vyre_matmul_tiling *t);

// Fills `tilings` with those that should be fastest, from the best on, and returns how many there
// are. They all give the same bits. `thin` asks for bits that do not depend on the rows.
unsigned vyre_rank_matmul_tilings(const struct vyre_target *target,
                                  const struct vyre_matmul_shape *shape, bool thin,
                                  struct vyre_matmul_tiling tilings[VYRE_MOST_TILINGS]);

enum { VYRE_PART_GRAIN = 64 }; // A part's K is a multiple of this.

// Split-K: the matmul should be fastest as the sum of this many shorter ones.
uint32_t vyre_choose_matmul_parts(const struct vyre_target *target, struct vyre_matmul_shape shape,
                                  bool thin);
