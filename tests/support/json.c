/* JSON. Criterion reports every assertion, so those that run for each event stay behind an `if`. */
#include <json-c/json_pointer.h>

#include "tests/support/support.h"

static void release_json(void *object) {
    json_object_put(object);
}

static json_object *parse(const char *text, size_t length) {
    json_object *object = NULL;
    Error error;

    if (json_parse_object((Bytes){(const uint8_t *)text, length}, &object, &error) < 0)
        cr_assert_fail("%s in:\n%.*s", error.text, (int)MIN(length, 4000), text);
    return object;
}

json_object *parse_json(const char *text) {
    return at_teardown(release_json, parse(text, strlen(text)));
}

json_object *parse_json_lines(const char *text) {
    json_object *array = at_teardown(release_json, json_object_new_array());

    while (*text) {
        size_t length = strcspn(text, "\n");

        json_object_array_add(array, parse(text, length));
        text += length + (text[length] == '\n');
    }
    return array;
}

json_object *json_at(json_object *root, const char *pointer) {
    json_object *value = NULL;

    if (!root || json_pointer_get(root, pointer, &value) < 0 || !value)
        cr_assert_fail("no %s in:\n%.4000s", pointer, json_to_line(root));
    return value;
}

static json_object *typed_at(json_object *root, const char *pointer, json_type type) {
    json_object *value = json_at(root, pointer);

    if (!json_object_is_type(value, type))
        cr_assert_fail("%s is no %s: %.4000s", pointer, json_type_to_name(type),
                       json_to_line(value));
    return value;
}

int64_t int_at(json_object *root, const char *pointer) {
    return json_object_get_int64(typed_at(root, pointer, json_type_int));
}

const char *text_at(json_object *root, const char *pointer) {
    return json_object_get_string(typed_at(root, pointer, json_type_string));
}

size_t length_at(json_object *root, const char *pointer) {
    return json_object_array_length(typed_at(root, pointer, json_type_array));
}

json_object *json_find(json_object *array, const char *key, const char *value) {
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        json_object *item = json_object_array_get_idx(array, i);
        const char *found = json_object_get_string(json_object_object_get(item, key));

        if (found && streq(found, value))
            return item;
    }
    return NULL;
}
