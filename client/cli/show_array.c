// Prints arrays, for people and as JSON.
#include "client/cli/show.h"
#include "ir/shape.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

enum { MOST_SHOWN_WHOLE = 200, PER_LINE = 10 };

static struct numeral element(const struct array *array, size_t index) {
    return vyre_numeral(array->type, vyre_cell_load(array->type, array->data, index));
}

static void repeat(char c, int count) {
    while (count-- > 0)
        putchar(c);
}

// Steps to the next index that is shown. Returns the outermost axis that moved, or -1 at the end.
static int advance(const struct vyre_shape *shape, int64_t *index, int64_t edge, bool *skipped) {
    int axis = shape->rank - 1;
    for (; axis >= 0 && ++index[axis] == shape->dims[axis]; axis--)
        index[axis] = 0;
    *skipped = axis >= 0 && index[axis] == edge && shape->dims[axis] > 2 * edge;
    if (*skipped)
        index[axis] = shape->dims[axis] - edge;
    return axis;
}

static void show_elements(const struct array *array) {
    const struct vyre_shape *shape = &array->shape;
    // How many items stay at each end of an axis.
    int64_t edge = array_count(array) <= MOST_SHOWN_WHOLE ? MOST_SHOWN_WHOLE
                   : shape->rank <= 3                     ? 3
                                                          : 1;
    int64_t index[VYRE_MAX_RANK] = {0};
    repeat('[', shape->rank);
    for (int in_line = 1;; in_line++) {
        int64_t flat = 0;
        for (int i = 0; i < shape->rank; i++)
            flat = flat * shape->dims[i] + index[i];
        fputs(element(array, (size_t)flat).text, stdout);
        bool skipped;
        int axis = advance(shape, index, edge, &skipped), ended = shape->rank - 1 - axis;
        repeat(']', ended);
        if (axis < 0)
            return;
        bool breaks = ended || in_line == PER_LINE;
        for (int gap = 0; gap <= skipped; gap++)
            printf("%s,%s%*s", gap ? "..." : "", breaks ? "\n" : " ", breaks ? axis + 1 : 0, "");
        repeat('[', ended);
        in_line = breaks ? 0 : in_line;
    }
}

void show_array(const struct array *array) {
    size_t count = array_count(array);
    bool one_line = !count || (count <= PER_LINE &&
                               vyre_shape_span(&array->shape, 0, array->shape.rank - 1) == 1);
    printf("%s: %s =%s", plain(array->name).text,
           vyre_shape_phrase(array->type, &array->shape).text, one_line ? " " : "\n");
    if (count)
        show_elements(array);
    puts(count ? "" : "[]");
}

void show_array_json(const struct array *array) {
    json_t *name = json_string(array->name);
    if (!name || json_dumpf(name, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) != 0)
        fputs("\"?\"", stdout);
    json_decref(name);
    printf(": {\"dtype\": \"%s\", \"shape\": %s, \"data\": [", vyre_type_name(array->type),
           vyre_shape_phrase(VYRE_VOID, &array->shape).text);
    for (size_t i = 0, count = array_count(array); i < count; i++) {
        vyre_cell cell = vyre_cell_load(array->type, array->data, i);
        const char *quote = isfinite(vyre_cell_to_double(array->type, cell)) ? "" : "\"";
        printf("%s%s%s%s", i ? ", " : "", quote, element(array, i).text, quote);
    }
    fputs("]}", stdout);
}
