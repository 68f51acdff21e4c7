// Finds races on shared memory.
#include "ir/interpret/races.h"

#include "ir/base/fail.h"

#include <inttypes.h>
#include <stdio.h>

static enum vyre_access_kind kind_of(const struct vyre_body *body,
                                     struct vyre_shared_access access) {
    unsigned op = body->instrs[access.instr].op;
    return op == VYRE_OP_LOAD    ? VYRE_ACCESS_READ
           : op == VYRE_OP_STORE ? VYRE_ACCESS_WRITE
                                 : VYRE_ACCESS_ATOMIC;
}

const struct vyre_shared_access *vyre_record_access(struct vyre_history *history, uint64_t epoch,
                                                    const struct vyre_body *body,
                                                    struct vyre_shared_access access) {
    if (history->epoch != epoch)
        *history = (struct vyre_history){.epoch = epoch};

    enum vyre_access_kind kind = kind_of(body, access);
    for (enum vyre_access_kind other = 0; other < VYRE_ACCESS_KINDS; other++) {
        // Two reads do not race, and nor do two atomics.
        if (other == kind && kind != VYRE_ACCESS_WRITE)
            continue;
        for (int i = 0; i < 2; i++) {
            const struct vyre_shared_access *earlier = &history->accesses[other][i];
            if (earlier->instr && earlier->thread != access.thread)
                return earlier;
        }
    }
    struct vyre_shared_access *alike = history->accesses[kind];
    alike[alike[0].instr && alike[0].thread != access.thread] = access;
    return NULL;
}

struct phrase {
    char text[96];
};

static struct phrase describe(const vyre_program *program, const struct vyre_body *body,
                              struct vyre_shared_access access) {
    static const char *const verbs[] = {"reads it", "writes it", "updates it atomically"};
    char place[32] = "";
    unsigned line = program->labels[body->instrs[access.instr].label].line;
    if (line)
        snprintf(place, sizeof place, " on line %u", line);
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "thread %" PRIu32 " %s%s", access.thread,
             verbs[kind_of(body, access)], place);
    return phrase;
}

vyre_status vyre_report_race(const vyre_program *program, const struct vyre_body *body,
                             uint64_t index, struct vyre_shared_access earlier,
                             struct vyre_shared_access later, struct vyre_error *error) {
    const char *array = body->instrs[body->instrs[later.instr].args[0]].name;
    return vyre_fail(error, VYRE_E_RACE,
                     "Put a barrier() between the two accesses, or make both of them atomic.",
                     "threads of '%s' race on %s[%" PRIu64 "]: %s and %s, with no barrier between",
                     body->name, array ? array : "shared", index,
                     describe(program, body, earlier).text, describe(program, body, later).text);
}
