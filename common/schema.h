/*
 * One table per struct says how it looks in JSON. From that table come its reader, which checks
 * every type and range, its writer, its copy and its destructor:
 *
 *     static const Schema point_schema = SCHEMA(Point,
 *         FIELD(Point, x, "x"),
 *         FIELD(Point, name, "name", .optional = true));
 */
#pragma once

#include "common/json.h"
#include "common/labels.h"

typedef enum FieldType {
    FIELD_BOOL,
    FIELD_INT32,
    FIELD_UINT32,
    FIELD_UINT64, /* Up to INT64_MAX, which is as far as Varlink's integers go. */
    FIELD_HEX,    /* A uint64_t as "0x...". */
    FIELD_TEXT,   /* A char *, written as valid UTF-8. */
    FIELD_PATH,   /* A char *, written byte for byte: only for our own processes. */
    FIELD_ENUM,
    FIELD_LABELS,
    FIELD_OBJECT,
} FieldType;

typedef struct Schema Schema;

typedef struct Field {
    const char *name;
    size_t offset;
    FieldType type;
    bool optional; /* May be absent or null, and is left out when zero unless it is a collection. */
    bool array;    /* The member is an ARRAY() of the type. */
    const Schema *schema;     /* FIELD_OBJECT */
    const char *const *words; /* FIELD_ENUM: a name for each value, then NULL */
} Field;

struct Schema {
    size_t size;
    const Field *fields; /* Ends with a NULL name. */
};

// clang-format off
#define SCHEMA(T, ...) {sizeof(T), (const Field[]){__VA_ARGS__, {0}}}

#define FIELD_AS(T, member, key, field_type, ...) \
    {.name = (key), .offset = offsetof(T, member), .type = (field_type), __VA_ARGS__}

/* For members whose C type tells their JSON type. */
#define FIELD(T, member, key, ...)                              \
    FIELD_AS(T, member, key,                                    \
             _Generic(((T *)0)->member, bool: FIELD_BOOL,       \
                                        int32_t: FIELD_INT32,   \
                                        uint32_t: FIELD_UINT32, \
                                        uint64_t: FIELD_UINT64, \
                                        char *: FIELD_TEXT,     \
                                        Labels: FIELD_LABELS),  \
             __VA_ARGS__)
// clang-format on

#define HEX_FIELD(T, member, key, ...) FIELD_AS(T, member, key, FIELD_HEX, __VA_ARGS__)
#define STRINGS_FIELD(T, member, key, ...) \
    FIELD_AS(T, member, key, FIELD_TEXT, .array = true, __VA_ARGS__)
#define ENUM_FIELD(T, member, key, names, ...) \
    FIELD_AS(T, member, key, FIELD_ENUM, .words = (names), __VA_ARGS__)
#define OBJECT_FIELD(T, member, key, of, ...) \
    FIELD_AS(T, member, key, FIELD_OBJECT, .schema = &(of), __VA_ARGS__)
#define OBJECTS_FIELD(T, member, key, of, ...) \
    OBJECT_FIELD(T, member, key, of, .array = true, __VA_ARGS__)

typedef enum UnknownKeys { UNKNOWN_KEYS_IGNORED, UNKNOWN_KEYS_REFUSED } UnknownKeys;

/*
 * Fills a zeroed struct; NULL reads as an empty object. On failure the struct is left zeroed, and
 * the error starts with the key at fault and a colon.
 */
int schema_read(const Schema *schema, json_object *object, UnknownKeys unknown, void *ret,
                Error *error);

/* NULL without memory. */
json_object *schema_write(const Schema *schema, const void *value);

/* A deep copy into a zeroed struct. */
int schema_copy(const Schema *schema, const void *value, void *ret);

/* Frees all that the struct owns, and zeroes it. */
void schema_clear(const Schema *schema, void *value);

/* Declares `prefix`_schema and defines `prefix`_clear(), which suits _cleanup_(). */
#define DECLARE_SCHEMA(T, prefix)                             \
    extern const Schema prefix##_schema;                      \
    static inline void prefix##_clear(__typeof__(T) *value) { \
        schema_clear(&prefix##_schema, value);                \
    }
