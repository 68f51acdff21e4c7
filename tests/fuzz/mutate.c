// Changes one field of a message, by its descriptor, or one instruction of a program.
#include "tests/fuzz/mutate.h"

#include "ir/base/math.h"
#include "proto/pool.h"
#include "proto/wire.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

struct mutation {
    struct random *r;
    struct vyre_pool pool;
};

int64_t any_number(struct random *r) {
    if (one_in(r, 2))
        return random_int(r, one_in(r, 4) ? -3 : 0, one_in(r, 4) ? 200 : 9);
    uint64_t power = UINT64_C(1) << random_int(r, 3, one_in(r, 4) ? 63 : 17);
    return (int64_t)(power + (uint64_t)ONE_OF(r, -1, 0, 0, 1));
}

size_t replace_bytes(uint8_t *data, size_t size, size_t room, size_t start, size_t length,
                     const void *with, size_t with_length) {
    if (size - length + with_length > room)
        return size;
    memmove(data + start + with_length, data + start + length, size - start - length);
    memcpy(data + start, with, with_length);
    return size - length + with_length;
}

// A repeated field.
struct column {
    char **items;
    size_t *count, size;
};
#define COLUMN(body, name) \
    ((struct column){(char **)&(body)->name, &(body)->n_##name, sizeof *(body)->name})

// Removes the `length` items at `from`; or, unless `to` is SIZE_MAX, puts a copy of them there.
static void splice(struct mutation *m, struct column c, size_t from, size_t length, size_t to) {
    if (!length)
        return;
    size_t size = *c.count * c.size, room = size + length * c.size;
    uint8_t *items = memcpy(vyre_pool_alloc(&m->pool, room, 1), *c.items, size);
    size = to == SIZE_MAX ? replace_bytes(items, size, room, from * c.size, length * c.size, "", 0)
                          : replace_bytes(items, size, room, to * c.size, 0,
                                          *c.items + from * c.size, length * c.size);
    *c.items = (char *)items;
    *c.count = size / c.size;
}

static size_t sum(const uint32_t *counts, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += counts[i];
    return total;
}

// Removes or repeats an instruction, in all the columns at once. False if they do not agree.
static bool splice_instruction(struct mutation *m, Vyre__Body *body) {
    const struct column columns[] = {COLUMN(body, ops), COLUMN(body, types), COLUMN(body, labels),
                                     COLUMN(body, operand_counts), COLUMN(body, attribute_counts)};
    size_t count = body->n_ops;
    for (size_t i = 0; i < VYRE_LEN(columns); i++)
        if (*columns[i].count != count)
            return false;
    if (!count || sum(body->operand_counts, count) != body->n_operands ||
        sum(body->attribute_counts, count) != body->n_attributes)
        return false;

    size_t from = random_bits(m->r) % count, to = random_bits(m->r) % (count + 1);
    bool removes = one_in(m->r, 3);
    splice(m, COLUMN(body, operands), sum(body->operand_counts, from), body->operand_counts[from],
           removes ? SIZE_MAX : sum(body->operand_counts, to));
    splice(m, COLUMN(body, attributes), sum(body->attribute_counts, from),
           body->attribute_counts[from], removes ? SIZE_MAX : sum(body->attribute_counts, to));
    for (size_t i = 0; i < VYRE_LEN(columns); i++)
        splice(m, columns[i], from, 1, removes ? SIZE_MAX : to);
    for (size_t i = 0; i < body->n_names; i++)
        if (body->names[i]->instruction > (removes ? from : to))
            body->names[i]->instruction += removes ? UINT32_MAX : 1;
    return true;
}

static size_t size_of(ProtobufCType type) {
    switch (type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(uint32_t);
    }
}

// The address of one of the field's values, which may be new; or NULL once it has changed a list.
static void *choose_value(struct mutation *m, ProtobufCMessage *message,
                          const ProtobufCFieldDescriptor *field) {
    void *value = (char *)message + field->offset;
    void *quantity = (char *)message + field->quantifier_offset;
    size_t size = size_of(field->type);
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(uint32_t *)quantity != field->id) {
        *(uint32_t *)quantity = field->id;
        memset(value, 0, size);
    }
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return value;

    struct column column = {value, quantity, size};
    if (!*column.count) {
        *column.count = 1;
        return *column.items = memset(vyre_pool_alloc(&m->pool, 1, size), 0, size);
    }
    size_t at = random_bits(m->r) % *column.count;
    if (!one_in(m->r, 8))
        return *column.items + at * size;
    splice(m, column, at, 1, one_in(m->r, 2) ? SIZE_MAX : random_bits(m->r) % *column.count);
    return NULL;
}

static const ProtobufCFieldDescriptor *choose_field(struct mutation *m,
                                                    const ProtobufCMessage *message) {
    const ProtobufCMessageDescriptor *type = message->descriptor;
    const ProtobufCFieldDescriptor *field = &type->fields[random_bits(m->r) % type->n_fields];
    if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || one_in(m->r, 4))
        return field;
    uint32_t current = *(const uint32_t *)((const char *)message + field->quantifier_offset);
    return current ? protobuf_c_message_descriptor_get_field(type, current) : field;
}

static ProtobufCBinaryData change_bytes(struct mutation *m, const void *bytes, size_t size) {
    size_t room = size + 300;
    uint8_t *copy = memset(vyre_pool_alloc(&m->pool, room + 1, 1), 0, room + 1);
    if (size)
        memcpy(copy, bytes, size);
    size = LLVMFuzzerMutate(copy, size, room);
    copy[size] = '\0';
    return (ProtobufCBinaryData){size, copy};
}

// Gives the message to go on with, if the value is one.
static ProtobufCMessage *change_value(struct mutation *m, const ProtobufCFieldDescriptor *field,
                                      void *value) {
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        const ProtobufCMessageDescriptor *type = field->descriptor;
        ProtobufCMessage **inner = value;
        if (!*inner)
            type->message_init(*inner = vyre_pool_alloc(&m->pool, 1, type->sizeof_message));
        return *inner;
    }
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        char **text = value;
        *text = (char *)change_bytes(m, *text, *text ? strlen(*text) : 0).data;
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *bytes = value;
        *bytes = change_bytes(m, bytes->data, bytes->len);
    } else {
        uint64_t number = 0; // Little-endian, so its start is a narrower number too.
        memcpy(&number, value, size_of(field->type));
        number = one_in(m->r, 3) ? number + (uint64_t)random_int(m->r, -4, 4)
                                 : (uint64_t)any_number(m->r);
        memcpy(value, &number, size_of(field->type));
    }
    return NULL;
}

static void change(struct mutation *m, ProtobufCMessage *message) {
    while (message && message->descriptor->n_fields) {
        if (message->descriptor == &vyre__body__descriptor && one_in(m->r, 4) &&
            splice_instruction(m, (Vyre__Body *)message))
            return;
        const ProtobufCFieldDescriptor *field = choose_field(m, message);
        void *value = choose_value(m, message, field);
        message = value ? change_value(m, field, value) : NULL;
    }
}

size_t mutate_message(struct random *r, const ProtobufCMessageDescriptor *type, uint8_t *data,
                      size_t size, size_t room) {
    struct mutation m = {.r = r};
    ProtobufCMessage *message = one_in(r, 8) ? NULL : vyre_pool_unpack(&m.pool, type, data, size);
    if (message) {
        change(&m, message);
        if (protobuf_c_message_get_packed_size(message) <= room)
            size = protobuf_c_message_pack(message, data);
    } else {
        size = LLVMFuzzerMutate(data, size, room);
    }
    vyre_pool_reset(&m.pool);
    return size;
}
