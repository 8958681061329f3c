#include "daemon/engine/capture.h"

ThreadCopy *thread_copies_add(ThreadCopies *copies, const ThreadCopy *value) {
    ThreadCopy *copy = ARRAY_RESERVE(copies, 1) < 0 ? NULL : malloc(sizeof(*copy));
    if (!copy)
        return NULL;

    *copy = *value;
    copy->refs = 1;
    return copies->items[copies->count++] = copy;
}

void thread_copy_unref(ThreadCopy *copy) {
    if (!copy || --copy->refs > 0)
        return;
    for (unsigned ring = 0; ring < MAX_RINGS; ring++)
        ring_copy_free(&copy->rings[ring].bytes);
    charge_release(&copy->charge);
    free(copy);
}

void thread_copies_clear(ThreadCopies *copies) {
    ARRAY_FOREACH(copy, copies)
        thread_copy_unref(*copy);
    array_clear(copies);
}

size_t thread_copy_bytes(const ThreadCopy *copy) {
    size_t bytes = 0;

    for (unsigned ring = 0; ring < MAX_RINGS; ring++)
        bytes += copy->rings[ring].bytes.count;
    return bytes;
}
