#include "client/report/json-document.h"

#include "client/trace/history-names.h"

json_object *add_value(Document *document, json_object *parent, const char *key,
                       json_object *value) {
    if (!parent)
        json_object_put(value);
    else if ((key ? json_set(parent, key, value) : json_append(parent, value)) >= 0)
        return value;

    document->out_of_memory = true;
    return NULL;
}

void add_number(Document *document, json_object *parent, const char *key, uint64_t value) {
    add_value(document, parent, key, json_object_new_uint64(value));
}

void add_text(Document *document, json_object *parent, const char *key, const char *text) {
    add_value(document, parent, key, json_new_text(text ?: ""));
}

void add_flag(Document *document, json_object *parent, const char *key, bool value) {
    add_value(document, parent, key, json_object_new_boolean(value));
}

static void add_name(Document *document, json_object *parent, const char *key, const Trace *trace,
                     uint32_t chain) {
    if (!chain)
        return;

    _cleanup_free_ char *name = chain_text(&trace->links, chain);
    document->out_of_memory |= !name;
    add_text(document, parent, key, name);
}

void add_call_and_object(Document *document, json_object *entry, const Trace *trace,
                         const WaitFacts *facts) {
    if (facts->in_syscall)
        add_text(document, entry, "syscall", history_name_syscall(facts).text);
    add_name(document, entry, "object", trace, facts->object);
}

const char *waker_kind_key(WakerKind kind) {
    static const char *const keys[WAKER_KINDS] = {
        [WAKER_THREAD] = "thread",
        [WAKER_OTHER_USER] = "otherUser",
        [WAKER_KERNEL_THREAD] = "kernelThread",
        [WAKER_INTERRUPT] = "interrupt",
        [WAKER_LOCK_OWNER] = "lockOwner",
    };

    return keys[kind];
}

void add_waker(Document *document, json_object *entry, const Trace *trace, const WaitFacts *facts) {
    if (facts->waker.kind == WAKER_UNKNOWN)
        return;

    json_object *waker = add_value(document, entry, "waker", json_object_new_object());
    add_text(document, waker, "kind", waker_kind_key(facts->waker.kind));
    if (waker_has_ids(&facts->waker)) {
        add_number(document, waker, "pid", (uint64_t)facts->waker.pid);
        add_number(document, waker, "tid", (uint64_t)facts->waker.tid);
        add_name(document, waker, "name", trace, facts->waker_name);
    }
}
