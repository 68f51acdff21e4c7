// The ops command: the library's registry, for people.
#include "client/cli/cli.h"

#include <stdio.h>
#include <string.h>
#include <vyre/ops.h>

static void list_ops(void) {
    const char *family = "";
    const struct vyre_op *op;
    for (size_t i = 0; (op = vyre_op_at(i)); i++) {
        if (strcmp(op->family, family) != 0)
            printf("%s%s:\n", i ? "\n" : "", op->family);
        family = op->family;
        printf("  %-24s %s\n", op->name, op->description);
    }
    puts("\n`vyre-client ops OP` shows an op's inputs and attributes, and an example.");
}

// Quotes the words that a shell would take for patterns.
static void show_words(const char *words) {
    while (*words) {
        int length = (int)strcspn(words, " ");
        const char *quote = memchr(words, '[', (size_t)length) ? "'" : "";
        printf(" %s%.*s%s", quote, length, words, quote);
        words += length + (words[length] == ' ');
    }
}

static void describe_op(const struct vyre_op *op) {
    char signature[1024];
    printf("%s\n\n%s\n\nFamily: %s\n", vyre_op_signature(op, signature, sizeof signature),
           op->description, op->family);
    const struct vyre_op_attribute *attribute;
    for (size_t i = 0; (attribute = vyre_op_attribute(op, i)); i++) {
        if (attribute->choices)
            printf("%s is one of %s.\n", attribute->name, attribute->choices);
        if (attribute->scalar)
            printf("%s is a run-time scalar: a new value compiles nothing.\n", attribute->name);
    }
    printf("\nExample:\n  vyre-client run %s", op->name);
    show_words(op->example);
    printf("\ngives\n  %s\n", op->expected);
}

vyre_status command_ops(struct cli *cli) {
    if (!cli->words.count) {
        list_ops();
        return VYRE_OK;
    }
    const struct vyre_op *op = vyre_op_find(cli->words.items[0], &cli->error);
    if (!op)
        return cli->error.code;
    describe_op(op);
    return VYRE_OK;
}
