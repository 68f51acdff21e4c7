// How a kernel names the check that failed, and how that becomes an error.
#pragma once

#include "ir/program.h"

// A site is the number of a body and of a CHECK in it. It says nothing of labels, so programs that
// differ only in those share their plans.
enum { VYRE_SITE_SHIFT = 20 };
_Static_assert(VYRE_MAX_INSTRUCTIONS < 1 << VYRE_SITE_SHIFT &&
                   VYRE_MAX_BODIES <= 1 << (32 - VYRE_SITE_SHIFT),
               "a site does not fit in a word");

static inline uint32_t vyre_check_site(uint32_t body, vyre_value check) {
    return body << VYRE_SITE_SHIFT | check;
}

// `index` is the element of the check's second operand, if it has one, where it did not hold.
vyre_status vyre_check_failed(const vyre_program *program, uint32_t site, vyre_cell index,
                              struct vyre_error *error);
