/* Interned names. They lie in the area, so that they are there for any later session. */
#include <string.h>

#include "client/runtime/pttrail.h"
#include "client/runtime/runtime.h"

enum { MAX_NAME_LENGTH = 1023, BUCKETS = 1 << 18, MAX_NAMES = BUCKETS / 4 * 3 };

static _Atomic pttrail_name_t buckets[BUCKETS];
static uint32_t count;
static _Atomic uint32_t used = 1; /* Name 0 is empty. */

uint32_t names_used(void) {
    return used;
}

/* The bucket that holds the name, or else the empty one that should. */
static _Atomic pttrail_name_t *find(const char *text, size_t length) {
    const char *names = names_in(runtime.control);
    uint32_t hash = 2166136261;

    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)text[i]) * 16777619;

    for (;; hash++) {
        _Atomic pttrail_name_t *bucket = &buckets[hash % BUCKETS];
        pttrail_name_t name = *bucket;

        if (name == 0 || (name + length < TRAIL_NAMES_BYTES && names[name + length] == '\0' &&
                          memcmp(names + name, text, length) == 0))
            return bucket;
    }
}

static pttrail_name_t add(const char *text, size_t length) {
    _Atomic pttrail_name_t *bucket = find(text, length);
    char *copy = names_in(runtime.control) + used;

    if (*bucket || count == MAX_NAMES || length >= TRAIL_NAMES_BYTES - used)
        return *bucket;

    pttrail_name_t name = used;
    memmove(copy, text, length);
    copy[length] = '\0';
    count++;
    runtime.control->header.names_used = used += (uint32_t)length + 1;
    if (runtime.to_file)
        file_write_names();
    *bucket = name;
    return name;
}

/* The rings may still hold events from before an exec, so their names stay as they are. */
void names_adopt(void) {
    const char *names = names_in(runtime.control);
    uint32_t end = MIN(runtime.control->header.names_used, TRAIL_NAMES_BYTES - MAX_NAME_LENGTH);

    for (uint32_t at = used; at < end; at = used)
        if (add(names + at, strnlen(names + at, MAX_NAME_LENGTH)) != at)
            return;
}

_exported_ pttrail_name_t pttrail_name(const char *text) {
    size_t length = text ? strnlen(text, MAX_NAME_LENGTH) : 0;

    if (!runtime.control)
        runtime_start();
    if (length == 0 || !runtime.control)
        return 0;

    /* Another thread may fill an empty bucket with another name at any moment. */
    _Atomic pttrail_name_t *bucket = find(text, length);
    if (*bucket && bucket == find(text, length))
        return *bucket;

    HUSHED;
    pthread_mutex_lock(&runtime.lock);
    pttrail_name_t name = add(text, length);
    pthread_mutex_unlock(&runtime.lock);
    return name;
}
