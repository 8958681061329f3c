/* json-c with its loose ends tied: strict parsing, valid UTF-8 out, ownership by scope. */
#pragma once

#include <json-c/json.h>

#include "common/array.h"
#include "common/error.h"

DEFINE_CLEANUP(json_object *, json_object_put)
#define _cleanup_json_ _cleanup_(json_object_putp)

enum { JSON_MAX_DEPTH = 16 };

/*
 * Parses exactly one JSON object. Also refuses what json-c lets through even in strict mode:
 * single quotes, NaN, a repeated key and an escaped NUL. The first gives -ELOOP past its depth.
 */
int json_parse_nested(Bytes text, unsigned max_depth, json_object **ret, Error *error);
int json_parse_object(Bytes text, json_object **ret, Error *error);

/* The same for exactly one array. */
int json_parse_array(Bytes text, json_object **ret, Error *error);

/* A string, with any bytes that are not UTF-8 replaced. NULL without memory. */
json_object *json_new_text(const char *text);

/* Both take over `value`, and read NULL there as the failed allocation that it is. */
int json_set(json_object *object, const char *key, json_object *value);
int json_append(json_object *array, json_object *value);

/* The text lives as long as the object. NULL without memory. */
const char *json_to_line(json_object *object);
const char *json_to_pretty(json_object *object);

/* Prints it as a line, and takes it over. Reads NULL as a failed allocation. */
int json_print(json_object *object);
