// Prints arrays, and the daemon's JSON.
#pragma once

#include "client/cli/array.h"

#include <jansson.h>
#include <stdio.h>

// As NumPy does, shortened if it is long. Hashes are in hex, and a row of u8 is one hash.
void show_array(FILE *stream, const struct array *array, bool hashes);
// One member of a JSON object, with every element.
void show_array_json(const struct array *array);

vyre_status parse_report(struct cli *cli, const char *json, json_t **report);
// For people: objects as lines of fields, and lists of them as tables.
vyre_status show_report(struct cli *cli, const char *json);
