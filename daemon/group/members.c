/* The live processes of a group, and the attaching of those that a scan has found. */
#include "common/hash.h"
#include "common/io.h"
#include "common/text.h"
#include "daemon/group/groups.h"

/* What the hooks have not taken up gets a session once it has lived this long. */
#define SETTLE_NS (50 * NS_PER_MS)

enum {
    MAX_TRIES = 8, /* Each waits twice as long: a new process may yet exec, or change its user. */
    MAX_MEMBERS = 8192,

    /* Exited sessions, besides as many as the group has had processes. A unit restarts again and
       again. */
    SPARE_EXITED = 32,
    SPARE_EXITED_OF_UNIT = 8,
};

/* Once attached it is left alone, even if someone stops its session. */
struct Member {
    uint64_t pid;
    Watch *watch;
    bool is_first; /* The caller waits for its attach. */
    bool attaching, attached;
    bool told;
    unsigned tries;
    uint64_t due_ns;  /* Of the next try, or 0. */
    uint64_t seen_ns; /* When it was last known to be in the group. */
    UT_hash_handle hh;
};

static Member *find(const Watch *watch, pid_t pid) {
    return HASH_GET(watch->members, pid, &(uint64_t){(uint64_t)pid});
}

static Member *find_or_add(Watch *watch, pid_t pid, uint64_t due_ns) {
    Member *member = find(watch, pid);

    if (!member && HASH_COUNT(watch->members) < MAX_MEMBERS &&
        (member = HASH_NEW(watch->members, pid, &(uint64_t){(uint64_t)pid}))) {
        member->watch = watch;
        member->due_ns = due_ns;
    }
    if (member)
        member->seen_ns = clock_ns(CLOCK_MONOTONIC);
    watch->most_members = MAX(watch->most_members, HASH_COUNT(watch->members));
    return member;
}

static void drop(Member *member) {
    if (!member || member->attaching)
        return;
    // NOLINTNEXTLINE(clang-analyzer-*): it cannot follow uthash
    HASH_DEL(member->watch->members, member);
    free(member);
}

void members_clear(Watch *watch) {
    HASH_FREE(watch->members);
}

bool members_include(const Watch *watch, pid_t pid) {
    return find(watch, pid);
}

bool members_have_attached(const Watch *watch, pid_t pid) {
    const Member *member = find(watch, pid);

    return member && member->attached;
}

bool members_are_attaching(const Watch *watch, pid_t pid) {
    const Member *member = find(watch, pid);

    return member && member->attaching;
}

bool members_are_pending(const Watch *watch) {
    for (const Member *member = watch->members; member; member = member->hh.next)
        if (member->attaching || member->due_ns)
            return true;
    return false;
}

static void try_later(Member *member) {
    member->tries++;
    member->due_ns =
        member->tries < MAX_TRIES ? clock_ns(CLOCK_MONOTONIC) + (SETTLE_NS << member->tries) : 0;
    if (member->due_ns)
        groups_scan_at(member->watch->groups, member->due_ns);
}

/* If no process can be recorded, the caller hears of the one that came nearest. */
static int nearness(int result) {
    return result == -ESRCH ? 0 : result == -EACCES ? 1 : 2;
}

/* A tree cannot be followed without its root. */
static void note_first_failure(const Member *member, int result, const Error *error) {
    Watch *watch = member->watch;
    Opening *opening = &watch->opening;
    bool is_root =
        watch->ancestors.count > 0 && (uint64_t)watch->ancestors.items[0].pid == member->pid;

    if (!opening->has_failed &&
        (is_root || (result != -ESRCH && nearness(result) >= nearness(opening->result))))
        opening->result = error_set(&opening->error, result, "%s", error->text);
    opening->has_failed |= is_root && result != -EINVAL;
}

static void note_failure(Member *member, int result, const Error *error) {
    Watch *watch = member->watch;
    bool is_first = TAKE(member->is_first, false);
    Error note;

    try_later(member);
    if (is_first)
        note_first_failure(member, result, error);
    if (result == -ESRCH)
        return;

    /* The next try will not insist on the functions, if another process has them. */
    bool lacks_function = is_first && result == -EINVAL;
    error_format(&note, 0, "process %d is %s: %s", (pid_t)member->pid,
                 lacks_function ? "tried again" : "skipped", error->text);
    if (TAKE(member->told, !lacks_function))
        return;

    folded_now(&watch->folded)->missed += result == -EDQUOT;
    watch->opening.skipped += is_first && !lacks_function;
    if (watch->opening.skipped > 1 || (lacks_function && watch->opening.notes.count > 0))
        log_about(
            &(LogSubject){watch->plan.request.name, (pid_t)member->pid, watch->plan.owner.uid},
            LOG_WARNING, "%s", note.text);
    else
        watch_tell(watch, (pid_t)member->pid, note.text);
}

static void note_success(Member *member, const Session *session) {
    Opening *opening = &member->watch->opening;

    member->attached = true;
    if (!TAKE(member->is_first, false))
        return;
    opening->has_session = true;
    ARRAY_FOREACH(note, &session->notes)
        if (!strings_contain(&opening->notes, *note))
            strings_add(&opening->notes, "%s", *note);
}

static void on_attached(void *context, int result, Session *session, const Error *error) {
    Member *member = context;
    Watch *watch = member->watch;

    member->attaching = false;
    watch->opening.attaching -= member->is_first;
    if (watch->ended && session) {
        session_end(session, "stopped", NULL, NULL);
    } else if (!watch->ended) {
        if (result < 0)
            note_failure(member, result, error);
        else
            note_success(member, session);
        groups_scan_soon(watch->groups); /* It may have forked before it was recorded. */
        watch_finish_opening(watch);
    }
    watch_unref(watch);
}

/* Until it runs the unit's program, systemd's child is called "(program)". */
static bool is_still_systemd(pid_t pid) {
    _cleanup_free_ char *name = NULL;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/comm", pid);
    return read_text_at(AT_FDCWD, path, KIB, &name) >= 0 && *name == '(' && strstr(name, ")\n");
}

/* Recording its own workers would have the daemon start more of them. */
static bool is_daemons(pid_t pid) {
    Error gone;

    for (int generation = 0; generation < 2 && pid != getpid(); generation++) {
        _cleanup_(target_close) Target target = TARGET_NONE;

        if (target_open(pid, &target, &gone) < 0)
            return false;
        pid = target.parent_pid;
    }
    return pid == getpid();
}

static void try_member(Member *member) {
    Watch *watch = member->watch;
    pid_t pid = (pid_t)member->pid;
    Error error;

    member->due_ns = 0;
    if (pid != watch->plan.request.pid && is_daemons(pid))
        return;
    if (!member->is_first && is_still_systemd(pid)) {
        try_later(member);
        return;
    }

    /* If it has exec'd just now, the hooks have it. An attach by pid would lose it if it died. */
    arrivals_collect(watch);
    if (!member->is_first && arrivals_include(watch, pid))
        return;

    int r = watch_attach(watch, pid, member->is_first, NULL, NULL, on_attached, member, &error);
    if (r < 0) {
        note_failure(member, r, &error);
        return;
    }
    member->attaching = true;
    watch_ref(watch)->opening.attaching += member->is_first;
}

static void tell_if_full(Watch *watch, size_t count) {
    Error note;

    error_format(&note, 0, "%s has %zu processes, and only %d are recorded",
                 watch_plan_subject(&watch->plan).text, count, MAX_MEMBERS);
    if (count > MAX_MEMBERS && !TAKE(watch->told_full, true))
        watch_tell(watch, 0, note.text);
}

void members_update(Watch *watch, const Tids *pids, uint64_t began_ns) {
    bool are_first = watch->opening.done && !TAKE(watch->opening.has_begun, true);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    Member *member, *next;

    arrivals_collect(watch);
    ARRAY_FOREACH(pid, pids)
        if ((find(watch, *pid) || !arrivals_include(watch, *pid)) &&
            (member = find_or_add(watch, *pid, are_first ? now_ns : now_ns + SETTLE_NS)))
            member->is_first |= are_first && !member->attached;
    tell_if_full(watch, pids->count);

    HASH_ITER(hh, watch->members, member, next)
        if (member->seen_ns < began_ns)
            drop(member);
        else if (member->due_ns && arrivals_include(watch, (pid_t)member->pid))
            member->due_ns = 0;
        else if (member->due_ns > now_ns)
            groups_scan_at(watch->groups, member->due_ns);
        else if (member->due_ns)
            try_member(member);
}

void members_take_over(Watch *watch, pid_t pid, int result, const Error *error) {
    Member *member = find_or_add(watch, pid, 0);

    if (!member || member->attaching)
        return;
    member->due_ns = 0;
    member->attached = result >= 0;
    if (result < 0)
        note_failure(member, result, error);
}

/* A newcomer's exit is noticed only once it has its session. */
static uint64_t end_of(const Session *session) {
    return session->exit_ns ? session->last_thread_end_ns ?: session->exit_ns : 0;
}

static int latest_exit_first(const void *a, const void *b) {
    return COMPARE(end_of(*(Session *const *)b), end_of(*(Session *const *)a));
}

static bool was_killed(const Session *session) {
    return session->death.signal && death_is_crash(&session->death);
}

/*
 * There is always room for a whole group that has just died, which OnFailure= will ask for. Clean
 * exits, however many, push out neither the latest crash nor the root of a tree.
 */
static void limit_exited(Watch *watch) {
    size_t room =
        watch->most_members + (watch->plan.request.unit ? SPARE_EXITED_OF_UNIT : SPARE_EXITED);
    _cleanup_(array_clear) SessionList sessions = {0};

    watch_list_sessions(watch, &sessions);
    ARRAY_SORT(&sessions, latest_exit_first);

    Session **crashed = ARRAY_FIND(session, &sessions, was_killed(*session));
    for (size_t i = room; i < sessions.count && sessions.items[i]->exit_ns; i++) {
        if (crashed == &sessions.items[i] ||
            sessions.items[i]->tracee.target.pid == watch->plan.request.pid)
            continue;
        folded_now(&watch->folded)->dropped++;
        session_end(sessions.items[i], "it made room for processes that exited later", NULL, NULL);
    }
}

void members_note_exit(Watch *watch, const Session *session) {
    drop(find(watch, session->tracee.target.pid));
    limit_exited(watch);
}
