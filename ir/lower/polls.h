// Decides where a lowered kernel polls for an order to stop.
#pragma once

#include "ir/lower/kernel.h"

// Sets `poll` and `iteration_cost` in the notes of each loop and atomic. False if memory ran out.
bool vyre_place_polls(struct vyre_arena *arena, const struct vyre_body *body,
                      const struct vyre_range *ranges, const struct vyre_target *target,
                      struct vyre_note *notes);

// What an instruction may cost a thread, where simple arithmetic costs 1.
uint64_t vyre_cost_of(const struct vyre_instr *instrs, vyre_value x);

// An upper bound on a loop's iterations, or UINT32_MAX if none is known.
uint64_t vyre_max_trip_count(const struct vyre_instr *loop, const struct vyre_range *ranges);
