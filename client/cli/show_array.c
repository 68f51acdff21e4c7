// Prints arrays, for people and as JSON.
#include "client/cli/show.h"
#include "ir/shape.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

enum { MOST_SHOWN_WHOLE = 200, PER_LINE = 10 };

static struct numeral element(const struct array *array, size_t index) {
    return vyre_numeral(array->type, vyre_cell_load(array->type, array->data, index));
}

static void repeat(FILE *stream, char c, int count) {
    while (count-- > 0)
        putc(c, stream);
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

// What is printed: each of the items in `shape` is `width` elements of the array.
struct listing {
    FILE *stream;
    const struct array *array;
    bool hashes;
    struct vyre_shape shape;
    size_t width;
};

static void show_item(const struct listing *listing, size_t index) {
    const struct array *array = listing->array;
    if (!listing->hashes) {
        fputs(element(array, index).text, listing->stream);
        return;
    }
    // A digest is as sha256sum prints it. A checksum could be taken for a decimal number.
    fputs(array->type == VYRE_U8 ? "" : "0x", listing->stream);
    for (size_t i = 0; i < listing->width; i++)
        fprintf(listing->stream, "%0*" PRIx64, 2 * (int)vyre_type_size(array->type),
                vyre_cell_load(array->type, array->data, index * listing->width + i));
}

static void show_items(const struct listing *listing) {
    const struct vyre_shape *shape = &listing->shape;
    FILE *stream = listing->stream;
    // How many items stay at each end of an axis.
    int64_t edge = vyre_shape_count(shape) <= MOST_SHOWN_WHOLE ? MOST_SHOWN_WHOLE
                   : shape->rank <= 3                          ? 3
                                                               : 1;
    int64_t index[VYRE_MAX_RANK] = {0};
    repeat(stream, '[', shape->rank);
    for (int in_line = 1;; in_line++) {
        int64_t flat = 0;
        for (int i = 0; i < shape->rank; i++)
            flat = flat * shape->dims[i] + index[i];
        show_item(listing, (size_t)flat);
        bool skipped;
        int axis = advance(shape, index, edge, &skipped), ended = shape->rank - 1 - axis;
        repeat(stream, ']', ended);
        if (axis < 0)
            return;
        bool breaks = ended || in_line == PER_LINE || listing->width > 1;
        for (int gap = 0; gap <= skipped; gap++)
            fprintf(stream, "%s,%s%*s", gap ? "..." : "", breaks ? "\n" : " ",
                    breaks ? axis + 1 : 0, "");
        repeat(stream, '[', ended);
        in_line = breaks ? 0 : in_line;
    }
}

void show_array(FILE *stream, const struct array *array, bool hashes) {
    struct listing listing = {stream, array, hashes, array->shape, 1};
    struct vyre_shape *shape = &listing.shape;
    if (hashes && array->type == VYRE_U8 && shape->rank)
        listing.width = (size_t)shape->dims[--shape->rank];
    int64_t count = vyre_shape_count(shape), per_line = listing.width > 1 ? 1 : PER_LINE;
    bool one_line =
        !count || (count <= per_line && vyre_shape_span(shape, 0, shape->rank - 1) == 1);
    fprintf(stream, "%s: %s =%s", plain(array->name).text,
            vyre_shape_phrase(array->type, &array->shape).text, one_line ? " " : "\n");
    if (count)
        show_items(&listing);
    fputs(count ? "\n" : "[]\n", stream);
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
