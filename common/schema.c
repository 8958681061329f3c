#include "common/schema.h"

#include <inttypes.h>

#include "common/text.h"

static size_t item_size(const Field *field) {
    switch (field->type) {
    case FIELD_BOOL:
        return sizeof(bool);
    case FIELD_INT32:
    case FIELD_UINT32:
    case FIELD_ENUM:
        return sizeof(uint32_t);
    case FIELD_LABELS:
        return sizeof(Labels);
    case FIELD_OBJECT:
        return field->schema->size;
    default:
        return sizeof(uint64_t);
    }
}

static void *item_at(const Field *field, const AnyArray *array, size_t index) {
    return (char *)array->items + index * item_size(field);
}

/* Appends a zeroed item. */
static void *new_item(const Field *field, AnyArray *array) {
    if (array->count == array->capacity && array_grow(array, item_size(field), 1) < 0)
        return NULL;
    return memset(item_at(field, array, array->count++), 0, item_size(field));
}

/* Reading */

static int read_integer(const Field *field, json_object *json, int64_t min, int64_t max, void *item,
                        Error *error) {
    int64_t value = json_object_get_int64(json);

    /* json-c saturates what does not fit. */
    if (!json_object_is_type(json, json_type_int) || value < min || value > max ||
        json_object_get_uint64(json) > INT64_MAX)
        return error_set(error, -EINVAL, "expected an integer from %" PRId64 " to %" PRId64, min,
                         max);
    memcpy(item, &value, item_size(field)); /* Its low bytes, as x86 is little-endian. */
    return 0;
}

static int read_string(const Field *field, json_object *json, void *item, Error *error) {
    if (!json_object_is_type(json, json_type_string))
        return error_set(error, -EINVAL, "expected a string");

    const char *text = json_object_get_string(json);
    if (field->type == FIELD_ENUM) {
        int index = text_lookup(field->words, text);
        if (index < 0)
            return error_set(error, -EINVAL, "unknown value '%s'", text);
        *(uint32_t *)item = (uint32_t)index;
        return 0;
    }
    if (field->type == FIELD_HEX) {
        const char *digits = skip_prefix(text, "0x");
        size_t length = digits ? strspn(digits, "0123456789abcdefABCDEF") : 0;
        if (length == 0 || length > 16 || digits[length])
            return error_set(error, -EINVAL, "expected a hexadecimal number such as \"0x1f\"");
        *(uint64_t *)item = strtoull(digits, NULL, 16);
        return 0;
    }
    return text_assign(item, text) < 0 ? error_oom(error) : 0;
}

static int read_labels(json_object *json, Labels *labels, Error *error) {
    json_object_iter member;

    if (!json_object_is_type(json, json_type_object))
        return error_set(error, -EINVAL, "expected an object of strings");
    json_object_object_foreachC(json, member) {
        if (!json_object_is_type(member.val, json_type_string))
            return error_set(error, -EINVAL, "the value of '%s' is not a string", member.key);
        if (labels_set(labels, member.key, json_object_get_string(member.val)) < 0)
            return error_oom(error);
    }
    return 0;
}

static int read_item(const Field *field, json_object *json, UnknownKeys unknown, void *item,
                     Error *error) {
    switch (field->type) {
    case FIELD_BOOL:
        if (!json_object_is_type(json, json_type_boolean))
            return error_set(error, -EINVAL, "expected true or false");
        *(bool *)item = json_object_get_boolean(json);
        return 0;
    case FIELD_INT32:
        return read_integer(field, json, INT32_MIN, INT32_MAX, item, error);
    case FIELD_UINT32:
        return read_integer(field, json, 0, UINT32_MAX, item, error);
    case FIELD_UINT64:
        return read_integer(field, json, 0, INT64_MAX, item, error);
    case FIELD_LABELS:
        return read_labels(json, item, error);
    case FIELD_OBJECT:
        return schema_read(field->schema, json, unknown, item, error);
    default:
        return read_string(field, json, item, error);
    }
}

static int read_field(const Field *field, json_object *json, UnknownKeys unknown, void *member,
                      Error *error) {
    if (!json)
        return field->optional ? 0 : error_set(error, -EINVAL, "missing");
    if (!field->array)
        return read_item(field, json, unknown, member, error);
    if (!json_object_is_type(json, json_type_array))
        return error_set(error, -EINVAL, "expected an array");

    for (size_t i = 0; i < json_object_array_length(json); i++) {
        void *item = new_item(field, member);
        if (!item)
            return error_oom(error);

        int r = read_item(field, json_object_array_get_idx(json, i), unknown, item, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int refuse_unknown_keys(const Schema *schema, json_object *object, Error *error) {
    json_object_iter member;

    json_object_object_foreachC(object, member) {
        const Field *field = schema->fields;

        while (field->name && !streq(field->name, member.key))
            field++;
        if (!field->name)
            return error_set(error, -EINVAL, "%s: unknown key", member.key);
    }
    return 0;
}

int schema_read(const Schema *schema, json_object *object, UnknownKeys unknown, void *ret,
                Error *error) {
    if (object && !json_object_is_type(object, json_type_object))
        return error_set(error, -EINVAL, "expected an object");
    if (object && unknown == UNKNOWN_KEYS_REFUSED && refuse_unknown_keys(schema, object, error) < 0)
        return -EINVAL;

    for (const Field *field = schema->fields; field->name; field++) {
        json_object *json = json_object_object_get(object, field->name);

        int r = read_field(field, json, unknown, (char *)ret + field->offset, error);
        if (r < 0) {
            schema_clear(schema, ret);
            return error_set(error, r, "%s: %s", field->name, error->text);
        }
    }
    return 0;
}

/* Writing */

static json_object *write_labels(const Labels *labels) {
    _cleanup_json_ json_object *object = json_object_new_object();

    ARRAY_FOREACH(label, labels) {
        _cleanup_free_ char *key = text_to_utf8(label->key);

        if (!key || json_set(object, key, json_new_text(label->value)) < 0)
            return NULL;
    }
    return TAKE_PTR(object);
}

static json_object *write_item(const Field *field, const void *item) {
    char hex[sizeof("0x") + 16];

    switch (field->type) {
    case FIELD_BOOL:
        return json_object_new_boolean(*(const bool *)item);
    case FIELD_INT32:
        return json_object_new_int(*(const int32_t *)item);
    case FIELD_UINT32:
        return json_object_new_int64(*(const uint32_t *)item);
    case FIELD_UINT64:
        return json_object_new_uint64(MIN(*(const uint64_t *)item, (uint64_t)INT64_MAX));
    case FIELD_HEX:
        snprintf(hex, sizeof(hex), "0x%" PRIx64, *(const uint64_t *)item);
        return json_object_new_string(hex);
    case FIELD_TEXT:
        return json_new_text(*(char *const *)item ?: "");
    case FIELD_PATH:
        return json_object_new_string(*(char *const *)item ?: "");
    case FIELD_ENUM:
        return json_object_new_string(field->words[*(const uint32_t *)item]);
    case FIELD_LABELS:
        return write_labels(item);
    default:
        return schema_write(field->schema, item);
    }
}

static json_object *write_array(const Field *field, const AnyArray *array) {
    _cleanup_json_ json_object *json = json_object_new_array();

    for (size_t i = 0; i < array->count; i++)
        if (json_append(json, write_item(field, item_at(field, array, i))) < 0)
            return NULL;
    return TAKE_PTR(json);
}

static bool is_zero(const Field *field, const char *member) {
    static const char zeros[sizeof(uint64_t)];

    if (field->array)
        return ((const AnyArray *)member)->count == 0;
    if (field->type == FIELD_LABELS)
        return ((const Labels *)member)->count == 0;
    if (field->type != FIELD_OBJECT)
        return memcmp(member, zeros, item_size(field)) == 0;

    for (const Field *inner = field->schema->fields; inner->name; inner++)
        if (!is_zero(inner, member + inner->offset))
            return false;
    return true;
}

json_object *schema_write(const Schema *schema, const void *value) {
    _cleanup_json_ json_object *object = json_object_new_object();

    for (const Field *field = schema->fields; field->name; field++) {
        const void *member = (const char *)value + field->offset;
        bool is_collection = field->array || field->type == FIELD_LABELS;

        if (field->optional && !is_collection && is_zero(field, member))
            continue;
        if (json_set(object, field->name,
                     field->array ? write_array(field, member) : write_item(field, member)) < 0)
            return NULL;
    }
    return TAKE_PTR(object);
}

/* Copying and freeing */

static int copy_item(const Field *field, const void *item, void *ret) {
    switch (field->type) {
    case FIELD_TEXT:
    case FIELD_PATH:
        return text_assign(ret, *(char *const *)item);
    case FIELD_LABELS:
        return labels_set_all(ret, item);
    case FIELD_OBJECT:
        return schema_copy(field->schema, item, ret);
    default:
        memcpy(ret, item, item_size(field));
        return 0;
    }
}

static int copy_array(const Field *field, const AnyArray *array, AnyArray *ret) {
    for (size_t i = 0; i < array->count; i++) {
        void *item = new_item(field, ret);

        if (!item || copy_item(field, item_at(field, array, i), item) < 0)
            return -ENOMEM;
    }
    return 0;
}

int schema_copy(const Schema *schema, const void *value, void *ret) {
    for (const Field *field = schema->fields; field->name; field++) {
        const void *from = (const char *)value + field->offset;
        void *to = (char *)ret + field->offset;

        if ((field->array ? copy_array(field, from, to) : copy_item(field, from, to)) < 0) {
            schema_clear(schema, ret);
            return -ENOMEM;
        }
    }
    return 0;
}

static void clear_item(const Field *field, void *item) {
    if (field->type == FIELD_TEXT || field->type == FIELD_PATH)
        free(*(char **)item);
    else if (field->type == FIELD_LABELS)
        labels_clear(item);
    else if (field->type == FIELD_OBJECT)
        schema_clear(field->schema, item);
}

void schema_clear(const Schema *schema, void *value) {
    for (const Field *field = schema->fields; field->name; field++) {
        void *member = (char *)value + field->offset;

        if (!field->array) {
            clear_item(field, member);
            continue;
        }
        for (size_t i = 0; i < ((AnyArray *)member)->count; i++)
            clear_item(field, item_at(field, member, i));
        array_clear(member);
    }
    memset(value, 0, schema->size);
}
