/* A chain of causes, in sentences. */
#include "client/report/text.h"
#include "client/trace/history-names.h"

/* A longer chain shows its first link and its last ones, so that it fits the first screen. */
enum { SHOWN_LINKS = 4, LINES_FOR_PATHS = 8, MOST_PATH_LINES = 4, INDENT = 2, PATH_INDENT = 4 };
enum { USUAL_LINES_BEFORE = 7 };

static const char *const awaited[WAIT_REASONS] = {
    [REASON_EVENTS] = " for events",         [REASON_POLL] = " for events",
    [REASON_INPUT] = " for input",           [REASON_CONDITION] = " for a condition",
    [REASON_CHILD] = " for a child",         [REASON_LOCK] = " for a lock",
    [REASON_FILE_LOCK] = " for a file lock", [REASON_OUTPUT] = " to send",
    [REASON_DISK] = " for the disk",         [REASON_PAGE_FAULT] = " for the disk in a page fault",
};

static bool is_for_signal(const Trace *trace, const WaitFacts *facts) {
    _cleanup_free_ char *object = history_name_object(trace, facts);

    return object && strstr(object, "[signalfd]");
}

static void put_wait(Screen *screen, const Trace *trace, const Share *share) {
    const WaitFacts *facts = &share->facts;
    _cleanup_free_ char *object = history_name_object(trace, facts);
    bool is_futex = facts->reason == REASON_LOCK || facts->reason == REASON_CONDITION;
    bool is_signal = is_for_signal(trace, facts);
    bool is_named_lock = facts->reason == REASON_LOCK && object && *object;

    screen_phrase(screen, " waited %s%s", format_duration(share->duration_ns).text,
                  is_signal || is_named_lock ? "" : awaited[facts->reason] ?: "");
    if (is_signal || is_named_lock)
        screen_phrase(screen, " for %s", is_signal ? "a signal" : object);
    if (facts->in_syscall && !is_futex && facts->reason != REASON_PAGE_FAULT)
        screen_phrase(screen, " in %s", history_name_syscall(facts).text);
    if (object && *object && !is_signal && !is_named_lock)
        screen_phrase(screen, " on %s", object);
    if (share->count > 1)
        screen_phrase(screen, " (%llu waits)", (unsigned long long)share->count);
}

static void put_share(Screen *screen, const Trace *trace, const Share *share) {
    static const char *const deeds[THREAD_STATES] = {
        [THREAD_RUNNING] = "ran",
        [THREAD_RUNNABLE] = "could run but had no CPU",
        [THREAD_THROTTLED] = "was kept from the CPU by its cgroup's quota",
        [THREAD_SLEEPING] = "slept",
        [THREAD_STOPPED] = "was stopped",
        [THREAD_FROZEN] = "was frozen",
    };

    if (share->state == THREAD_BLOCKED)
        put_wait(screen, trace, share);
    else
        screen_phrase(screen, " %s for %s", deeds[share->state],
                      format_duration(share->duration_ns).text);
}

static void begin_line(Screen *screen, size_t indent) {
    screen_put(screen, STYLE_PLAIN, "%*s", (int)indent, "");
    screen->indent = indent + INDENT;
}

static void print_path(Screen *screen, const Share *share, size_t lines) {
    if (share->path.frames.count > 0) {
        screen_phrase(screen, ", in");
        screen_end_line(screen);
        begin_line(screen, PATH_INDENT);
        put_call_path(screen, &share->path, lines);
    }
    screen_end_line(screen);
}

static bool is_on_or_near_cpu(const Share *share) {
    return share->state == THREAD_RUNNING || state_lacks_cpu(share->state);
}

/* Running and waiting for a CPU happen in the same place, which is given once. */
static void print_shares(Screen *screen, const Trace *trace, const Cause *cause, size_t lines) {
    const Share *lesser = cause->lesser, *end = lesser + MAX_LESSER_SHARES;
    bool same_place = is_on_or_near_cpu(&cause->main);

    put_share(screen, trace, &cause->main);
    for (const Share *share = lesser; share < end && share->duration_ns; share++)
        if (same_place && is_on_or_near_cpu(share)) {
            screen_phrase(screen, " and");
            put_share(screen, trace, share);
        }
    print_path(screen, &cause->main, lines);

    for (const Share *share = lesser; share < end && share->duration_ns; share++)
        if (!same_place || !is_on_or_near_cpu(share)) {
            begin_line(screen, INDENT);
            screen_phrase(screen, "It also");
            put_share(screen, trace, share);
            if (lines > 2 && (share->state == THREAD_RUNNING || !is_on_or_near_cpu(share)))
                print_path(screen, share, 1);
            else
                screen_end_line(screen);
        }
}

static const char *how_it_ended(const WaitFacts *facts) {
    if (role_is_pause(facts->role))
        return "The pause was ended by";
    if (facts->waker.kind == WAKER_LOCK_OWNER)
        return "The lock is held by";
    if (facts->waker.kind == WAKER_UNKNOWN)
        return "It had handed work to";
    return reason_is_lock(facts->reason) ? "The lock was released by" : "It was woken by";
}

static Name name_cause(const Trace *trace, const Cause *cause) {
    return name_thread(trace, cause->process, cause->thread, cause->title);
}

static void put_waker(Screen *screen, const Trace *trace, const Cause *cause) {
    const WaitFacts *facts = &cause->main.facts;
    const Waker *waker = &facts->waker;
    const TraceProcess *process = trace_find_process(trace, waker->pid, cause->window.to_ns);
    const ManifestThread *thread =
        process ? ARRAY_FIND(each, &process->manifest->threads, each->tid == waker->tid) : NULL;
    _cleanup_free_ char *name = chain_text(&trace->links, facts->waker_name);

    screen_phrase(screen, "%s", how_it_ended(facts));
    if (waker->kind == WAKER_OTHER_USER) {
        screen_phrase(screen, " another user's process");
    } else if (!process) {
        screen_phrase(screen, name && *name ? " process %d (%s)" : " process %d", waker->pid, name);
        screen_phrase(screen, ",");
        screen_phrase(screen, " which is not in %s",
                      trace->processes.count > 1 ? "these recordings" : "this recording");
    } else if (thread) {
        screen_phrase(
            screen, " %s",
            name_thread(trace, process, thread, process_title_in(process, cause->window)).text);
    } else {
        screen_phrase(screen, " thread %d, which was not recorded", waker->tid);
    }
}

/* Says what lies beyond the last link, or that this is not known. */
static void print_end(Screen *screen, const Trace *trace, const Chain *chain) {
    const Share *last = &chain_root(chain)->main;
    const WaitFacts *facts = &last->facts;
    bool has_waker = waker_has_ids(&facts->waker) || facts->waker.kind == WAKER_OTHER_USER;
    bool is_open =
        chain_root(chain)->window.to_ns >= chain_root(chain)->process->manifest->frozen_at.ns;
    bool needs_waker = reason_is_lock(facts->reason) || facts->reason == REASON_CONDITION ||
                       (facts->waker.kind == WAKER_UNKNOWN &&
                        (facts->object ? is_for_signal(trace, facts) : is_open));

    if (last->state != THREAD_BLOCKED || facts->reason == REASON_DISK ||
        facts->reason == REASON_PAGE_FAULT ||
        (chain->end == CHAIN_AT_ROOT && !has_waker && !needs_waker))
        return;

    begin_line(screen, INDENT);
    if (chain->end == CHAIN_MANY_WAKERS)
        screen_phrase(screen, "No one thread was seen to account for much of that wait");
    else if (has_waker)
        put_waker(screen, trace, chain_root(chain));
    else if (facts->waker.kind == WAKER_INTERRUPT)
        screen_phrase(screen,
                      "A timer or an interrupt ended the wait; whom it waited for is unknown");
    else if (is_open)
        screen_phrase(screen, "Whom it waits for is unknown until the wait has ended");
    else
        screen_phrase(screen, "Whom it waited for is unknown");

    if (chain->end == CHAIN_IDLE_WAKER)
        screen_phrase(
            screen, ", which was not seen busy for most of that time; why it came late is unknown");
    if (chain->end == CHAIN_DEADLOCK)
        screen_phrase(screen, ", which closes the cycle");
    screen_phrase(screen, ".");
    screen_end_line(screen);
}

/* A link that began to matter well after the first has its own time. */
static void put_next_link(Screen *screen, const Trace *trace, const Cause *cause,
                          const Cause *first) {
    screen_phrase(screen, " %s", name_cause(trace, cause).text);
    screen_phrase(screen, ", which");
    if (cause->window.from_ns > first->window.from_ns + LONG_WAIT_NS)
        screen_phrase(screen, " from %s", format_moment(trace, cause->window.from_ns).text);
    if (cause->is_at_rest)
        screen_phrase(screen, " was idle and");
}

/* Those in a queue for one lock all have one stack. */
static bool queues_like(const Cause *cause, const Cause *other) {
    const CallPath *path = &cause->main.path, *others = &other->main.path;

    if (cause->process == other->process || cause->main.state != THREAD_BLOCKED ||
        cause->lesser[0].duration_ns > 0 || path->frames.count == 0 ||
        path->frames.count != others->frames.count)
        return false;
    return !ARRAY_FIND(frame, &path->frames,
                       frame->symbol != others->frames.items[frame - path->frames.items].symbol);
}

void print_chain(Screen *screen, const Trace *trace, const Chain *chain) {
    size_t count = chain->causes.count, left_out = count - MIN(count, SHOWN_LINKS);

    if (count == 0) {
        screen_say(screen, STYLE_PLAIN, "%*sThe history of that time is lost.", INDENT, "");
        return;
    }

    /* Titles and an alert take lines of their own. */
    size_t room = screen->lines > USUAL_LINES_BEFORE ? LINES_FOR_PATHS - 2 : LINES_FOR_PATHS;
    size_t lines = MIN(room / (count - left_out), MOST_PATH_LINES);
    for (size_t i = 0; i < count; i++) {
        const Cause *cause = &chain->causes.items[i];

        if (i > 0 && i <= left_out)
            continue;
        begin_line(screen, INDENT);
        if (i == 0) {
            screen_phrase(screen, "It");
        } else {
            if (left_out > 0 && i == left_out + 1)
                screen_phrase(screen, "Through %zu more thread%s, that leads to", left_out,
                              plural(left_out));
            else
                screen_phrase(screen, "%s", how_it_ended(&cause[-1].main.facts));
            put_next_link(screen, trace, cause, chain->causes.items);
        }
        if (i > 0 && queues_like(cause, i == left_out + 1 ? chain->causes.items : cause - 1)) {
            put_share(screen, trace, &cause->main);
            screen_phrase(screen, ", in the same place.");
            screen_end_line(screen);
        } else {
            print_shares(screen, trace, cause, lines);
        }
    }
    print_end(screen, trace, chain);
}

void put_root_cause(Screen *screen, const Trace *trace, const Chain *chain) {
    const Cause *root = chain_root(chain);

    screen->indent = screen->used;
    if (!root) {
        screen_phrase(screen, "The history of that time is lost.");
        return;
    }
    if (chain->causes.count > 1)
        screen_phrase(screen, "%s %s, which%s",
                      chain->end == CHAIN_DEADLOCK ? "In a deadlock with"
                      : chain_pause(chain)         ? "The pause waited for"
                                                   : "Behind",
                      name_cause(trace, root).text, root->is_at_rest ? " was idle and" : "");
    else
        screen_phrase(screen,
                      chain->end == CHAIN_DEADLOCK ? "In a deadlock with itself, it" : "It");
    put_share(screen, trace, &root->main);
    if (root->main.path.frames.count == 0)
        return;

    size_t indent = screen->indent;
    screen_phrase(screen, ", in");
    screen_end_line(screen);
    screen_put(screen, STYLE_PLAIN, "%*s", (int)indent + INDENT, "");
    put_call_path(screen, &root->main.path, 2);
}
