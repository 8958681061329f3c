#include "common/array.h"

#include <stdarg.h>

int array_grow(AnyArray *array, size_t item_size, size_t extra) {
    size_t needed;

    if (__builtin_add_overflow(array->count, extra, &needed))
        return -ENOMEM;

    size_t capacity = MAX(needed, array->capacity * 2);
    void *items = reallocarray(array->items, capacity, item_size);
    if (!items)
        return -ENOMEM;

    array->items = items;
    array->capacity = capacity;
    return 0;
}

void array_remove(AnyArray *array, size_t item_size, size_t index, size_t n) {
    if (n == 0)
        return;

    char *hole = (char *)array->items + index * item_size;
    array->count -= n;
    memmove(hole, hole + n * item_size, (array->count - index) * item_size);
}

int buffer_append(Buffer *buffer, const void *data, size_t size) {
    if (size == 0)
        return 0;
    if (ARRAY_RESERVE(buffer, size) < 0)
        return -ENOMEM;

    memcpy(buffer->items + buffer->count, data, size);
    buffer->count += size;
    return 0;
}

int strings_add(Strings *strings, const char *format, ...) {
    va_list arguments;
    char *string;

    if (ARRAY_RESERVE(strings, 1) < 0)
        return -ENOMEM;

    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    if (length < 0)
        return -ENOMEM;

    strings->items[strings->count++] = string;
    return 0;
}

bool strings_contain(const Strings *strings, const char *string) {
    return ARRAY_FIND(item, strings, strcmp(*item, string) == 0);
}

void strings_clear(Strings *strings) {
    ARRAY_CLEAR_WITH(strings, freep);
}
