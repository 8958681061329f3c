/* The events that a program asks for by hand. */
#include <string.h>

#include "client/runtime/pttrail.h"
#include "client/runtime/runtime.h"

/* Asking for a function's frame address gives it a frame: the caller's rbp, and the return address.
 */
#define RECORD_FOR_CALLER(name, kind)                                              \
    do {                                                                           \
        const uint64_t *frame = __builtin_frame_address(0);                        \
        if (*pttrail_state)                                                        \
            pttrail_record(name, kind, (uint64_t)(frame + 2), frame[0], frame[1]); \
    } while (0)

_exported_ void pttrail_begin(pttrail_name_t name) {
    RECORD_FOR_CALLER(name, TRAIL_SPAN_BEGIN);
}

_exported_ void pttrail_end(pttrail_name_t name) {
    RECORD_FOR_CALLER(name, TRAIL_SPAN_END);
}

_exported_ void pttrail_enter(pttrail_name_t name) {
    RECORD_FOR_CALLER(name, TRAIL_NAMED_ENTRY);
}

_exported_ void pttrail_enter_at(pttrail_name_t name, const void *stack_pointer) {
    pttrail_record(name, TRAIL_NAMED_ENTRY, (uint64_t)stack_pointer, 0, 0);
}

_exported_ void pttrail_snapshot(const char *reason) {
    if (runtime.to_file || !*pttrail_state)
        return;

    TrailRequest *request = &runtime.control->header.request;
    uint32_t none = TRAIL_REQUEST_NONE;

    request->total++;
    if (request->state != TRAIL_REQUEST_NONE)
        return;

    /* First, or a handler that jumps away could leave the request begun for good. */
    HUSHED;
    if (!atomic_compare_exchange_strong(&request->state, &none, TRAIL_REQUEST_BEGUN))
        return;

    request->tsc = __builtin_ia32_rdtsc();
    request->tid = (uint32_t)gettid();
    strncpy(request->reason, reason ?: "", sizeof(request->reason) - 1);
    request->state = TRAIL_REQUEST_MADE;
    wake_daemon();
}
