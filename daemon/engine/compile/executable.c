// Hashes programs. Names and labels are left out, so that equal programs share their plans.
#include "daemon/engine/compile/compiler.h"

#include <sodium.h>

static void absorb(crypto_generichash_state *state, const void *items, size_t count, size_t size) {
    if (count)
        crypto_generichash_update(state, items, count * size);
}

// Each array follows its length, so no two programs give the same bytes.
static void absorb_body(crypto_generichash_state *state, const struct vyre_body *body) {
    const uint32_t head[] = {body->level, body->count};
    absorb(state, head, 1, sizeof head);
    absorb(state, body->group, 1, sizeof body->group);
    absorb(state, body->groups, 1, sizeof body->groups);
    for (const struct vyre_instr *in = body->instrs + 1; in < body->instrs + body->count; in++) {
        const uint16_t fields[] = {in->op, (uint16_t)in->type, in->arg_count, in->attr_count,
                                   (uint16_t)in->shape->rank};
        absorb(state, fields, 1, sizeof fields);
        absorb(state, in->args, in->arg_count, sizeof *in->args);
        absorb(state, in->attrs, in->attr_count, sizeof *in->attrs);
        absorb(state, in->shape->dims, (size_t)in->shape->rank, sizeof *in->shape->dims);
    }
}

struct hash hash_bodies(const struct vyre_body *bodies, uint32_t count) {
    struct hash hash;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof hash.bytes);
    for (uint32_t i = 0; i < count; i++)
        absorb_body(&state, &bodies[i]);
    crypto_generichash_final(&state, hash.bytes, sizeof hash.bytes);
    return hash;
}

struct executable *executable_create(vyre_program *program) {
    struct executable *executable = malloc(sizeof *executable);
    if (!executable) {
        vyre_program_destroy(program);
        return NULL;
    }
    *executable =
        (struct executable){1, program, hash_bodies(program->bodies, program->body_count)};
    return executable;
}

uint64_t executable_size(const struct executable *executable) {
    enum { BYTES_PER_INSTRUCTION = 16 };
    uint64_t count = 0;
    for (uint32_t i = 0; i < executable->program->body_count; i++)
        count += executable->program->bodies[i].count;
    return count * BYTES_PER_INSTRUCTION;
}

void executable_fix_tiling(struct executable *executable, unsigned tiling) {
    executable->hash = hash_bytes(&executable->hash, &tiling, sizeof tiling);
    executable->has_tiling = true;
    executable->tiling = tiling;
}

struct executable *executable_ref(struct executable *executable) {
    executable->refs++;
    return executable;
}

void executable_unref(struct executable *executable) {
    if (!executable || --executable->refs)
        return;
    if (executable->payer) {
        memory_note_freed(executable->payer->memory);
        account_refund(executable->payer, executable->charged);
    }
    vyre_program_destroy(executable->program);
    free(executable);
}

vyre_status executable_charge(struct executable *executable, struct account *account,
                              uint64_t bytes, struct vyre_error *error) {
    vyre_status status = account_charge(account, bytes, error);
    if (status == VYRE_OK && bytes) {
        executable->payer = account;
        executable->charged += bytes;
    }
    return status;
}

const vyre_program *executable_program(const struct executable *executable) {
    return executable->program;
}
