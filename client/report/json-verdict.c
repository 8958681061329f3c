/* The report's `stalls`, `crash` and `goroutines`. */
#include <inttypes.h>

#include "client/report/json-document.h"

static void add_path(Document *document, json_object *entry, const CallPath *path) {
    json_object *stack = add_value(document, entry, "stack", json_object_new_array());

    for (size_t i = path->frames.count; i-- > 0;)
        add_text(document, stack, NULL, path->frames.items[i].symbol->name);
}

static void add_share(Document *document, json_object *entry, const Trace *trace,
                      const Share *share) {
    add_text(document, entry, "state", thread_state_names[share->state]);
    add_number(document, entry, "durationNs", share->duration_ns);
    add_call_and_object(document, entry, trace, &share->facts);
    add_path(document, entry, &share->path);
}

static void add_who(Document *document, json_object *entry, const TraceProcess *process,
                    const ManifestThread *thread, const char *title) {
    add_number(document, entry, "pid", (uint64_t)process_pid(process));
    add_number(document, entry, "tid", (uint64_t)thread->tid);
    if (title)
        add_text(document, entry, "title", title);
}

static void add_cause(Document *document, json_object *list, const Trace *trace,
                      const Cause *cause) {
    json_object *entry = add_value(document, list, NULL, json_object_new_object());

    add_who(document, entry, cause->process, cause->thread, cause->title);
    add_number(document, entry, "startNs", cause->window.from_ns);
    if (cause->is_at_rest)
        add_flag(document, entry, "atRest", true);
    add_share(document, entry, trace, &cause->main);
    add_waker(document, entry, trace, &cause->main.facts);
    if (cause->lesser[0].duration_ns == 0)
        return;

    json_object *lesser = add_value(document, entry, "also", json_object_new_array());
    for (size_t i = 0; i < MAX_LESSER_SHARES && cause->lesser[i].duration_ns > 0; i++)
        add_share(document, add_value(document, lesser, NULL, json_object_new_object()), trace,
                  &cause->lesser[i]);
}

static void add_stall(Document *document, json_object *list, const Trace *trace,
                      const ExplainedStall *stall) {
    json_object *entry = add_value(document, list, NULL, json_object_new_object());
    const Chain *chain = &stall->chain;

    add_who(document, entry, stall->process, stall->thread, stall_title(stall));
    add_number(document, entry, "startNs", stall->window.from_ns);
    add_number(document, entry, "durationNs", stall_length_ns(stall));
    add_number(document, entry, "usualNs", stall->usual_ns);
    add_flag(document, entry, "unfinished", stall->is_unfinished);
    add_flag(document, entry, "deadlock", chain->end == CHAIN_DEADLOCK);
    if (stall->is_dependent)
        add_flag(document, entry, "atRest", true);
    add_path(document, entry,
             chain->causes.count > 0 ? &chain->causes.items[0].main.path : &(CallPath){0});

    json_object *causes = add_value(document, entry, "causes", json_object_new_array());
    ARRAY_FOREACH(cause, &chain->causes)
        add_cause(document, causes, trace, cause);
}

static void add_sender(Document *document, json_object *crash, const ManifestSender *sender) {
    json_object *entry = add_value(document, crash, "sender", json_object_new_object());

    add_text(document, entry, "kind", waker_kind_key(sender->kind));
    if (sender->kind == WAKER_THREAD)
        add_number(document, entry, "pid", (uint64_t)sender->pid);
    if (sender->name)
        add_text(document, entry, "name", sender->name);
}

static void add_crash(Document *document, json_object *parent, const char *key,
                      const Ending *ending) {
    json_object *crash = add_value(document, parent, key, json_object_new_object());
    const ManifestDeath *death = &ending->death;
    char address[sizeof("0x") + 2 * sizeof(uint64_t)];

    add_number(document, crash, "pid", (uint64_t)process_pid(ending->process));
    if (death->tid)
        add_number(document, crash, "tid", (uint64_t)death->tid);
    if (death->signal) {
        add_number(document, crash, "signal", (uint64_t)death->signal);
        add_text(document, crash, "signalName", signal_name(death->signal).text);
    } else {
        add_number(document, crash, "exitCode", (uint64_t)death->exit_code);
    }
    if (death->fault.signal) {
        snprintf(address, sizeof(address), "0x%" PRIx64, death->fault.address);
        add_text(document, crash, "address", address);
    }
    if (ending->path.frames.count > 0)
        add_path(document, crash, &ending->path);
    if (death->sender.kind != WAKER_UNKNOWN)
        add_sender(document, crash, &death->sender);
    if (death->by_oom_killer)
        add_flag(document, crash, "oomKiller", true);
}

static void add_parked(Document *document, json_object *parent, const char *key,
                       const ParkedList *list) {
    json_object *groups = add_value(document, parent, key, json_object_new_array());

    ARRAY_FOREACH(group, &list->groups) {
        json_object *entry = add_value(document, groups, NULL, json_object_new_object());

        add_number(document, entry, "pid", (uint64_t)process_pid(group->path.process));
        add_number(document, entry, "timeNs", group->seen.time_ns);
        add_number(document, entry, "count", group->seen.count);
        add_text(document, entry, "reason", group->reason);
        add_path(document, entry, &group->path);
    }
}

static void add_goroutines(Document *document, json_object *root, const Goroutines *goroutines) {
    const ParkedList *at_snapshot = &goroutines->at_snapshot;

    if (at_snapshot->groups.count == 0 && at_snapshot->unread == 0 && goroutines->looks == 0)
        return;

    json_object *entry = add_value(document, root, "goroutines", json_object_new_object());
    add_parked(document, entry, "parked", at_snapshot);
    add_number(document, entry, "notListed", at_snapshot->unread);
    if (goroutines->looks == 0)
        return;

    json_object *call = add_value(document, entry, "slowCall", json_object_new_object());
    add_number(document, call, "looks", goroutines->looks);
    add_parked(document, call, "places", &goroutines->call);
    add_parked(document, call, "parked", &goroutines->during_call);
    add_number(document, call, "notListed", goroutines->during_call.unread);
}

void add_verdict(Document *document, json_object *root, const Trace *trace,
                 const Verdict *verdict) {
    if (ending_is_failure(&verdict->ending))
        add_crash(document, root, "crash", &verdict->ending);
    if (verdict->other_failures.count > 0) {
        json_object *others = add_value(document, root, "otherCrashes", json_object_new_array());

        ARRAY_FOREACH(ending, &verdict->other_failures)
            add_crash(document, others, NULL, ending);
    }

    json_object *stalls = add_value(document, root, "stalls", json_object_new_array());
    ARRAY_FOREACH(stall, &verdict->stalls)
        add_stall(document, stalls, trace, stall);
    add_goroutines(document, root, &verdict->goroutines);
}
