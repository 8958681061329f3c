#include "common/json.h"

#include <ctype.h>
#include <limits.h>

#include "common/text.h"

DEFINE_CLEANUP(json_tokener *, json_tokener_free)

/* Counts the colons outside strings, one for each member, in text that json-c has accepted. */
static int count_written_members(Bytes text, size_t *ret, Error *error) {
    static const char escaped_nul[] = "\\u0000";
    bool in_string = false;
    size_t members = 0;

    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];

        if (c == '"') {
            in_string = !in_string;
        } else if (in_string && c == '\\') {
            if (text.size - i >= strlen(escaped_nul) &&
                memcmp(text.data + i, escaped_nul, strlen(escaped_nul)) == 0)
                return error_set(error, -EBADMSG, "a string holds a NUL at byte %zu", i);
            i++;
        } else if (!in_string && (c == '\'' || c == 'N' || c == 'I')) {
            return error_set(error, -EBADMSG, "unexpected character at byte %zu", i);
        } else if (!in_string && c == ':') {
            members++;
        }
    }
    *ret = members;
    return 0;
}

static size_t count_members(json_object *value) {
    size_t members = 0;

    if (json_object_is_type(value, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(value); i++)
            members += count_members(json_object_array_get_idx(value, i));
    } else if (json_object_is_type(value, json_type_object)) {
        json_object_iter member;

        json_object_object_foreachC(value, member)
            members += 1 + count_members(member.val);
    }
    return members;
}

/*
 * Strict mode in json-c 0.18 refuses two things that are valid: any byte beyond ASCII in a string,
 * and an integer beyond 64 bits. This overwrites both with text that is just as valid or invalid,
 * and returns whether there were any.
 */
static bool mask_for_strict_mode(uint8_t *text, size_t size) {
    enum { SAFE_DIGITS = 18 };
    bool masked = false;

    for (size_t i = 0, digits = 0; i < size; i++) {
        if (digits > SAFE_DIGITS && !strchr("0123456789.eE", text[i])) {
            memset(text + i - (digits - SAFE_DIGITS), ' ', digits - SAFE_DIGITS);
            masked = true;
        }
        digits = isdigit(text[i]) ? digits + 1 : 0;

        if (!isascii(text[i])) {
            text[i] = '?';
            masked = true;
        }
    }
    return masked;
}

static int tokenize(Bytes text, json_type type, unsigned max_depth, int flags, json_object **ret,
                    Error *error) {
    _cleanup_(json_tokener_freep) json_tokener *tokener = json_tokener_new_ex((int)max_depth);
    if (!tokener)
        return error_oom(error);
    json_tokener_set_flags(tokener, flags);

    _cleanup_json_ json_object *object =
        json_tokener_parse_ex(tokener, (const char *)text.data, (int)text.size);
    if (json_tokener_get_error(tokener) == json_tokener_error_depth)
        return error_set(error, -ELOOP, "nesting too deep: over the limit of %u levels", max_depth);
    enum json_tokener_error problem = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);

    if (problem == json_tokener_continue)
        return error_set(error, -EBADMSG, "the JSON is cut short");
    if (problem != json_tokener_success)
        return error_set(error, -EBADMSG, "%s at byte %zu", json_tokener_error_desc(problem), end);
    if (end != text.size || !json_object_is_type(object, type))
        return error_set(error, -EBADMSG, "the text is not one JSON %s", json_type_to_name(type));

    *ret = TAKE_PTR(object);
    return 0;
}

static int parse(Bytes text, json_type type, unsigned max_depth, json_object **ret, Error *error) {
    _cleanup_json_ json_object *object = NULL;

    if (text.size == 0 || text.size > INT_MAX)
        return error_set(error, -EBADMSG, "the text is %s", text.size ? "too long" : "empty");

    _cleanup_free_ uint8_t *copy = malloc(text.size);
    if (!copy)
        return error_oom(error);

    /* The copy is checked for its syntax. If it differs, the values come from the original. */
    bool masked = mask_for_strict_mode(memcpy(copy, text.data, text.size), text.size);
    int r =
        tokenize((Bytes){copy, text.size}, type, max_depth, JSON_TOKENER_STRICT, &object, error);
    if (r >= 0 && masked) {
        json_object_put(TAKE_PTR(object));
        r = tokenize(text, type, max_depth, 0, &object, error);
    }
    if (r < 0)
        return r;

    size_t written;
    r = count_written_members(text, &written, error);
    if (r < 0)
        return r;
    if (written != count_members(object))
        return error_set(error, -EBADMSG, "a key is given twice");

    *ret = TAKE_PTR(object);
    return 0;
}

int json_parse_nested(Bytes text, unsigned max_depth, json_object **ret, Error *error) {
    return parse(text, json_type_object, max_depth, ret, error);
}

int json_parse_object(Bytes text, json_object **ret, Error *error) {
    int r = parse(text, json_type_object, JSON_MAX_DEPTH, ret, error);

    return r == -ELOOP ? -EBADMSG : r;
}

int json_parse_array(Bytes text, json_object **ret, Error *error) {
    int r = parse(text, json_type_array, JSON_MAX_DEPTH, ret, error);

    return r == -ELOOP ? -EBADMSG : r;
}

json_object *json_new_text(const char *text) {
    _cleanup_free_ char *valid = text_to_utf8(text);

    return valid ? json_object_new_string(valid) : NULL;
}

int json_set(json_object *object, const char *key, json_object *value) {
    if (object && value && json_object_object_add(object, key, value) == 0)
        return 0;
    json_object_put(value);
    return -ENOMEM;
}

int json_append(json_object *array, json_object *value) {
    if (array && value && json_object_array_add(array, value) == 0)
        return 0;
    json_object_put(value);
    return -ENOMEM;
}

const char *json_to_line(json_object *object) {
    return json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
}

const char *json_to_pretty(json_object *object) {
    return json_object_to_json_string_ext(
        object, JSON_C_TO_STRING_NOSLASHESCAPE | JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);
}

int json_print(json_object *object) {
    _cleanup_json_ json_object *owned = object;
    const char *line = owned ? json_to_line(owned) : NULL;

    if (line)
        puts(line);
    return line ? 0 : -ENOMEM;
}
