// Lets text programs call the library's ops.
#include "ir/text/parse.h"

#include <string.h>
#include <vyre/ops.h>

enum { MAX_ARGUMENTS = 32 };

struct call {
    const struct vyre_op *op;
    vyre_value inputs[MAX_ARGUMENTS];
    struct vyre_setting settings[MAX_ARGUMENTS];
    size_t input_count, setting_count;
};

// 0 if the op has no such attribute.
static vyre_attribute_kind kind_of(const struct vyre_op *op, const char *name) {
    const struct vyre_op_attribute *attribute;
    for (size_t i = 0; (attribute = vyre_op_attribute(op, i)); i++) {
        if (strcmp(attribute->name, name) == 0)
            return attribute->kind;
    }
    return 0;
}

static void add_setting(struct call *call, const struct vyre_text_argument *argument) {
    struct vyre_setting *setting = &call->settings[call->setting_count++];
    vyre_attribute_kind kind = kind_of(call->op, argument->name);
    bool wants_word = kind == VYRE_ATTRIBUTE_WORD || kind == VYRE_ATTRIBUTE_TYPE;
    *setting = (struct vyre_setting){
        .name = argument->name, .list = argument->list, .list_length = argument->list_length};
    if (argument->word && (wants_word || !argument->value))
        setting->text = argument->word;
    else if (argument->real && kind == VYRE_ATTRIBUTE_FLOAT)
        setting->number = *argument->real;
    else
        setting->value = argument->value;
}

// An input may also be given by name, which passes over optional ones.
static void add_named(vyre_builder *b, struct call *call,
                      const struct vyre_text_argument *argument) {
    size_t at = 0;
    while (vyre_op_input(call->op, at) &&
           strcmp(vyre_op_input(call->op, at)->name, argument->name) != 0)
        at++;
    if (!vyre_op_input(call->op, at) || at >= MAX_ARGUMENTS) {
        add_setting(call, argument);
        return;
    }
    if (call->inputs[at] || !argument->value)
        vyre_refuse(b, VYRE_E_PROGRAM, "Give each input one value that has been defined.",
                    "%s: input '%s' is given %s", call->op->name, argument->name,
                    argument->value ? "twice" : "no value");
    call->inputs[at] = argument->value;
    if (call->input_count <= at)
        call->input_count = at + 1;
}

static size_t call_op(vyre_builder *b, const char *name, const struct vyre_text_argument *arguments,
                      size_t count, vyre_value *results) {
    struct vyre_error error;
    struct call call = {.op = vyre_op_find(name, &error)};
    if (!call.op)
        return vyre_refuse(b, error.code, error.fix, "%s", error.cause);
    if (count > MAX_ARGUMENTS)
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Remove some.", "%s does not take %zu arguments",
                           name, count);
    for (size_t i = 0; i < count; i++) {
        if (!arguments[i].name)
            call.inputs[call.input_count++] = arguments[i].value;
    }
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].name)
            add_named(b, &call, &arguments[i]);
    }
    size_t result_count = 0;
    while (result_count < VYRE_TEXT_MAX_RESULTS && vyre_op_output(call.op, result_count))
        result_count++;
    vyre_apply(b, name, call.inputs, call.input_count, call.settings, call.setting_count, results,
               result_count);
    // An optional inout input that was left out has no new value.
    while (result_count && !results[result_count - 1])
        result_count--;
    return result_count;
}

vyre_status vyre_parse(const char *text, size_t length, const struct vyre_given *given,
                       size_t given_count, vyre_program **out, struct vyre_error *error) {
    return vyre_parse_with(call_op, text, length, given, given_count, out, error);
}
