#include "daemon/trigger/calls.h"

enum { MAX_OPEN_CALLS = 16384, LARGEST_STACK_BYTES = 64 << 20 };

static CallKey key_at(const ProbeHit *hit, uint64_t address) {
    return (CallKey){hit->goroutine, address - hit->stack_base};
}

static OpenCall *find(const Calls *calls, CallKey key) {
    OpenCall *call;

    HASH_FIND(hh, calls->open, &key, sizeof(key), call);
    return call;
}

OpenCall *calls_find(const Calls *calls, const ProbeHit *entry) {
    OpenCall *call = find(calls, key_at(entry, entry->sp));

    return call && call->entry.time_ns == entry->time_ns ? call : NULL;
}

static void forget(Calls *calls, OpenCall *call) {
    HASH_DELETE(hh, calls->open, call); // NOLINT(clang-analyzer-*): it cannot follow uthash
    free(call);
}

void calls_forget_all(Calls *calls) {
    while (calls->open)
        forget(calls, calls->open);
}

OpenCall *calls_oldest(const Calls *calls) {
    OpenCall *call = calls->open;

    while (call && call->settled)
        call = call->hh.next;
    return call;
}

static bool shares_stack(const OpenCall *call, const ProbeHit *hit) {
    if (hit->goroutine || call->key.goroutine)
        return call->key.goroutine == hit->goroutine;
    return call->entry.tid == hit->tid &&
           call->entry.sp - hit->sp + LARGEST_STACK_BYTES < 2 * (uint64_t)LARGEST_STACK_BYTES;
}

static bool encloses(const OpenCall *outer, const OpenCall *inner) {
    return shares_stack(outer, &inner->entry) && outer->key.slot > inner->key.slot;
}

static bool has_waiting_caller(const Calls *calls, const OpenCall *call) {
    for (const OpenCall *outer = calls->open; outer != call; outer = outer->hh.next)
        if (!outer->settled && outer->sure_from_ns != UINT64_MAX && encloses(outer, call))
            return true;
    return false;
}

bool calls_is_slow(const Calls *calls, const OpenCall *call, uint64_t now) {
    return now > call->sure_from_ns && now - call->sure_from_ns > calls->threshold_ns;
}

void calls_mark_hung(Calls *calls, OpenCall *call, uint64_t now) {
    call->settled = call->reported = call->hung = true;
    for (OpenCall *inner = call->hh.next; inner; inner = inner->hh.next)
        if (encloses(call, inner) && calls_is_slow(calls, inner, now))
            inner->settled = inner->reported = true;
}

static bool report_if_slow(const Calls *calls, const OpenCall *call, uint64_t end_ns) {
    if (call->reported || !calls_is_slow(calls, call, end_ns) || has_waiting_caller(calls, call))
        return false;

    calls->on_slow(calls->context, &call->entry, end_ns);
    return true;
}

static void end_at(Calls *calls, CallKey key, const ProbeHit *hit) {
    OpenCall *call = find(calls, key);

    if (!call)
        return;

    /* Only the function itself runs its own returns. */
    if (hit->role == PROBE_RET)
        call->sure_from_ns = call->entry.time_ns;
    if (call->hung)
        calls->on_late_end(calls->context, &call->entry, hit->time_ns);
    report_if_slow(calls, call, hit->time_ns);
    forget(calls, call);
}

/* An earlier call in its place ended unseen; or Go has grown the stack, and starts over. */
static void begin(Calls *calls, const ProbeHit *hit) {
    CallKey key = key_at(hit, hit->sp);
    OpenCall *call = find(calls, key);

    if (call && hit->piece && !call->entry.piece && call->entry.stack_top == hit->stack_top)
        return; /* The function has jumped to the rest of itself. */
    if (call || HASH_COUNT(calls->open) == MAX_OPEN_CALLS)
        forget(calls, call ?: calls->open);

    call = malloc(sizeof(*call));
    if (!call)
        return;

    *call = (OpenCall){key, *hit, hit->time_ns};
    HASH_ADD(hh, calls->open, key, sizeof(key), call);
    if (!HASH_WAS_ADDED(call))
        free(call);
}

/* Innermost first, so that each finds its caller still waiting. A panic may yet be recovered. */
static void abandon(Calls *calls, const ProbeHit *hit) {
    OpenCall *call =
        calls->open ? ELMT_FROM_HH(calls->open->hh.tbl, calls->open->hh.tbl->tail) : NULL;

    for (OpenCall *older; call; call = older) {
        older = call->hh.prev;
        if (!shares_stack(call, hit))
            continue;
        if (hit->role == PROBE_PANIC) {
            call->reported |= report_if_slow(calls, call, hit->time_ns);
            call->settled = true;
        } else if (call->entry.sp < hit->sp) {
            end_at(calls, call->key, hit);
        }
    }
}

void calls_take(Calls *calls, const ProbeHit *hit) {
    switch (hit->role) {
    case PROBE_ENTRY:
        begin(calls, hit);
        break;
    case PROBE_RET:
        end_at(calls, key_at(hit, hit->sp), hit);
        break;
    case PROBE_RETURN:
        end_at(calls, key_at(hit, hit->sp - sizeof(uint64_t)), hit);
        break;
    default:
        abandon(calls, hit);
    }
}
