// The table of bodies that a tensor program calls.
#pragma once

#include "ir/program.h"

// Adds all of a program's bodies to a tensor builder's table. Returns the number of its entry body,
// for a CALL to name. Bodies are numbered from 0, in the order in which they are added.
uint32_t vyre_add_body(vyre_builder *b, const vyre_program *callee);

// These two are for a decoder, whose bodies all share one table. The first lets the builder of the
// next body call those of `outer`, and the second adds the finished body without its callees.
void vyre_lend_bodies(const vyre_builder *outer, vyre_builder *inner);
void vyre_add_entry(vyre_builder *b, const vyre_program *callee);
