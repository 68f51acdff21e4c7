// Lays the daemon's JSON out for people, whatever fields a daemon's version has.
#include "client/cli/show.h"
#include "ir/base/math.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COLUMNS = 32, LABEL_WIDTH = 13 };

static bool is_duration(const char *key) {
    const char *unit = strrchr(key, '_');
    return unit && strcmp(unit, "_ns") == 0;
}

// The key without its unit, which the value shows.
static struct plain label_of(const char *key) {
    struct plain label = plain(key);
    char *unit = strrchr(label.text, '_');
    if (unit && (is_duration(key) || strcmp(unit, "_bytes") == 0))
        *unit = '\0';
    size_t end = strlen(label.text);
    if (is_duration(key) && !strstr(key, "time") && !strstr(key, "latency") &&
        !strstr(key, "expire"))
        snprintf(label.text + end, sizeof label.text - end, "_time");
    return label;
}

static struct plain value_of(const char *key, const json_t *value) {
    if (json_is_string(value))
        return plain(json_string_value(value));
    if (json_is_integer(value) && is_duration(key))
        return plain_duration(json_number_value(value));
    if (json_is_integer(value) && (strstr(key, "bytes") || strstr(key, "memory")))
        return plain_bytes((uint64_t)json_integer_value(value));
    char *text =
        json_is_null(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(4));
    struct plain result = plain(text ? text : "-");
    free(text);
    return result;
}

// The first row says what the columns are. A NULL `row` is the heading.
static void visit_row(json_t *first, const json_t *row, int *widths, bool print) {
    size_t column = 0, count = VYRE_MIN(json_object_size(first), MOST_COLUMNS);
    for (void *at = json_object_iter(first); column < count;
         at = json_object_iter_next(first, at)) {
        const char *key = json_object_iter_key(at);
        struct plain cell = row ? value_of(key, json_object_get(row, key)) : label_of(key);
        widths[column] = VYRE_MAX(widths[column], (int)strlen(cell.text));
        bool last = column + 1 == count;
        if (print)
            printf("%-*s%s", last ? 0 : widths[column], cell.text, last ? "\n" : "  ");
        column++;
    }
}

static void show_table(const json_t *rows) {
    int widths[MOST_COLUMNS] = {0};
    json_t *first = json_array_get(rows, 0);
    for (int print = 0; print < 2; print++) {
        visit_row(first, NULL, widths, print);
        for (size_t i = 0; i < json_array_size(rows); i++)
            visit_row(first, json_array_get(rows, i), widths, print);
    }
}

static bool is_table(const json_t *value) {
    return json_is_object(json_array_get(value, 0));
}

static void show_field(const char *key, json_t *value) {
    printf("%-*s ", LABEL_WIDTH, label_of(key).text);
    if (!json_is_object(value))
        fputs(value_of(key, value).text, stdout);
    const char *inner, *comma = "";
    json_t *member;
    json_object_foreach(value, inner, member) {
        printf("%s%s %s", comma, label_of(inner).text, value_of(inner, member).text);
        comma = ", ";
    }
    putchar('\n');
}

vyre_status parse_report(struct cli *cli, const char *json, json_t **report) {
    if ((*report = json_loads(json, 0, NULL)))
        return VYRE_OK;
    return vyre_fail(&cli->error, VYRE_E_PROTOCOL, VYRE_FIX_REPORT,
                     "the daemon's answer is not JSON");
}

vyre_status show_report(struct cli *cli, const char *json) {
    json_t *report, *value;
    if (parse_report(cli, json, &report))
        return cli->error.code;
    if (is_table(report))
        show_table(report);
    const char *key;
    json_object_foreach(report, key, value) {
        if (!is_table(value))
            show_field(key, value);
    }
    json_object_foreach(report, key, value) {
        if (is_table(value)) {
            printf("\n%s:\n", plain(key).text);
            show_table(value);
        }
    }
    json_decref(report);
    return VYRE_OK;
}
