#include "daemon/group/watch.h"

#include <utlist.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/base/unit-name.h"
#include "daemon/group/units.h"
#include "daemon/session/attach.h"
#include "daemon/session/request.h"

/* A process gets a session once it has lived this long, so a script's commands mostly get none. */
#define SETTLE_NS (50 * NS_PER_MS)

enum {
    MAX_TRIES = 8, /* Each waits twice as long: a new process may yet exec, or change its user. */
    MAX_MEMBERS = 256,
    SPARE_EXITED = 8,
    MAX_GROUP_BYTES = 56, /* Leaves room for "-PID" in a session's name. */
};

/* A process of the unit. Once attached it is left alone, even if someone stops its session. */
struct Member {
    UnitWatch *watch;
    Member *prev, *next;
    pid_t pid;
    bool attaching;
    bool told;
    unsigned tries;
    uint64_t due_ns; /* Of the next try, or 0. */
};

// clang-format off
const Schema watch_plan_schema = SCHEMA(WatchPlan,
    OBJECT_FIELD(WatchPlan, owner, "owner", credentials_schema),
    OBJECT_FIELD(WatchPlan, request, "request", attach_request_schema),
    OBJECT_FIELD(WatchPlan, after_recording, "afterRecording", command_schema),
    FIELD(WatchPlan, drop_in, "dropIn", .optional = true));
// clang-format on

int watch_plan_settle(WatchPlan *plan, Error *error) {
    AttachRequest *request = &plan->request;
    _cleanup_free_ char *given = TAKE_PTR(request->unit);
    EngineChoice choice = {0};

    if (request->pid || request->at_exec)
        return error_set(error, -EINVAL, "a unit goes without pid and atExec");
    if (request->name && strlen(request->name) > MAX_GROUP_BYTES)
        return error_set(error, -EINVAL, "the name of a unit's sessions can have at most %d bytes",
                         MAX_GROUP_BYTES);

    int r = unit_name_complete(given, &request->unit, error);
    if (r >= 0)
        r = request_check(request, &choice, error);
    if (r < 0 || request->name)
        return r;

    size_t stem = (size_t)(strrchr(request->unit, '.') - request->unit);
    bool numeric = strspn(request->unit, "0123456789") == stem;
    request->name = strndup(request->unit, numeric ? MAX_GROUP_BYTES : MIN(stem, MAX_GROUP_BYTES));
    if (!request->name)
        return error_oom(error);
    request_mend_name(request->name);
    return 0;
}

static void tell(UnitWatch *watch, pid_t pid, const char *text) {
    const WatchPlan *plan = &watch->plan;

    log_about(&(LogSubject){plan->request.name, pid, plan->owner.uid}, LOG_WARNING, "%s", text);
    if (watch->opened)
        strings_add(&watch->notes, "%s", text);
}

int unit_watch_list_sessions(const UnitWatch *watch, SessionList *ret) {
    Session *session;

    DL_FOREACH(watch->units->sessions->list, session)
        if (session->phase != PHASE_ATTACHING &&
            session->tracee.owner.uid == watch->plan.owner.uid &&
            session_is_in_group(session, watch->plan.request.name) && ARRAY_PUSH(ret, session) < 0)
            return -ENOMEM;
    return 0;
}

static void free_if_done(UnitWatch *watch) {
    Member *member, *next;

    if (!watch->ended || watch->attaching > 0)
        return;
    DL_FOREACH_SAFE(watch->members, member, next)
        free(member);
    strings_clear(&watch->notes);
    watch_plan_clear(&watch->plan);
    free(watch);
}

static void end_because(UnitWatch *watch, int result, const Error *error) {
    if (watch->opened)
        watch->opened(watch->context, result, NULL, error);
    watch->ended = true;
    charge_release(&watch->charge);
    watch_forget(watch);
    NOTIFY(watch->units->sessions, group_end, watch->plan.owner.uid, watch->plan.request.name);
    DL_DELETE(watch->units->watches, watch);
    units_scan_soon(watch->units);
    free_if_done(watch);
}

void unit_watch_end(UnitWatch *watch) {
    end_because(watch, -ECANCELED, &(Error){"it was stopped before recording began"});
}

void unit_watch_end_with_sessions(UnitWatch *watch, const char *why) {
    _cleanup_(array_clear) SessionList sessions = {0};

    unit_watch_list_sessions(watch, &sessions);
    ARRAY_FOREACH(session, &sessions)
        session_end(*session, why, NULL, NULL);
    unit_watch_end(watch);
}

void unit_watch_fail(UnitWatch *watch, int result, const Error *error) {
    if (!watch->opened)
        tell(watch, 0, error->text);
    else if (watch->attaching == 0)
        end_because(watch, result, error);
}

static void finish_opening(UnitWatch *watch) {
    if (!watch->opened || watch->attaching > 0)
        return;
    if (!watch->has_session) {
        end_because(watch, watch->result, &watch->error);
        return;
    }
    TAKE_PTR(watch->opened)(watch->context, 0, watch, NULL);
    strings_clear(&watch->notes);
}

static void try_later(Member *member) {
    member->tries++;
    member->due_ns =
        member->tries < MAX_TRIES ? clock_ns(CLOCK_MONOTONIC) + (SETTLE_NS << member->tries) : 0;
}

/* If no process can be recorded, the caller hears of the one that came nearest. */
static int nearness(int result) {
    return result == -ESRCH ? 0 : result == -EACCES ? 1 : 2;
}

static void note_failure(Member *member, int result, const Error *error) {
    UnitWatch *watch = member->watch;
    Error note;

    try_later(member);
    if (result == -ESRCH)
        return;
    if (watch->opened && nearness(result) >= nearness(watch->result))
        watch->result = error_set(&watch->error, result, "%s", error->text);

    /* The next try will not insist on the functions, if another process has them. */
    bool lacks_function = watch->opened && result == -EINVAL;
    error_format(&note, 0, "process %d is %s: %s", member->pid,
                 lacks_function ? "tried again" : "skipped", error->text);
    if (!TAKE(member->told, !lacks_function))
        tell(watch, member->pid, note.text);
}

static void on_attached(void *context, int result, Session *session, const Error *error) {
    Member *member = context;
    UnitWatch *watch = member->watch;

    member->attaching = false;
    watch->attaching--;
    if (watch->ended) {
        if (session)
            session_end(session, "stopped", NULL, NULL);
        free_if_done(watch);
        return;
    }

    if (result < 0) {
        note_failure(member, result, error);
    } else if (watch->opened) {
        watch->has_session = true;
        ARRAY_FOREACH(note, &session->notes)
            if (!strings_contain(&watch->notes, *note))
                strings_add(&watch->notes, "%s", *note);
    }
    units_scan_soon(watch->units); /* It may have forked before its rings were open. */
    finish_opening(watch);
}

static int attach_member(Member *member, Error *error) {
    UnitWatch *watch = member->watch;
    const WatchPlan *plan = &watch->plan;
    _cleanup_(attach_request_clear) AttachRequest request = {0};
    _cleanup_free_ char *name = text_format("%s-%d", plan->request.name, member->pid);
    AttachRequest borrowed = plan->request;

    borrowed.pid = member->pid;
    borrowed.name = name;
    borrowed.await_functions |= !watch->opened;
    if (!name || schema_copy(&attach_request_schema, &borrowed, &request) < 0)
        return error_oom(error);

    int r = attach_start(watch->units->sessions, &plan->owner, &request,
                         &(Group){plan->request.name, plan->after_recording}, on_attached, member,
                         error);
    member->attaching = r >= 0;
    watch->attaching += r >= 0;
    return r;
}

/* Until it runs the unit's program, systemd's child is called "(program)". */
static bool is_still_systemd(pid_t pid) {
    _cleanup_free_ char *name = NULL;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/comm", pid);
    return read_text_at(AT_FDCWD, path, KIB, &name) >= 0 && *name == '(' && strstr(name, ")\n");
}

static void try_member(Member *member) {
    Error error;

    member->due_ns = 0;
    if (!member->watch->opened && is_still_systemd(member->pid)) {
        try_later(member);
        return;
    }

    int r = attach_member(member, &error);
    if (r < 0)
        note_failure(member, r, &error);
}

static void drop_departed(UnitWatch *watch, const Tids *pids) {
    Member *member, *next;

    DL_FOREACH_SAFE(watch->members, member, next)
        if (!member->attaching && !ARRAY_FIND(pid, pids, *pid == member->pid)) {
            DL_DELETE(watch->members, member);
            free(member);
        }
}

static void add_newcomers(UnitWatch *watch, const Tids *pids, uint64_t due_ns) {
    Member *member;
    size_t count;
    Error note;

    DL_COUNT(watch->members, member, count);
    for (size_t i = 0; i < pids->count && count < MAX_MEMBERS; i++) {
        DL_SEARCH_SCALAR(watch->members, member, pid, pids->items[i]);
        if (member)
            continue;

        member = malloc(sizeof(*member));
        if (!member)
            break;
        *member = (Member){watch, .pid = pids->items[i], .due_ns = due_ns};
        DL_APPEND(watch->members, member);
        count++;
    }
    watch->most_members = MAX(watch->most_members, count);

    error_format(&note, 0, "%s has %zu processes, and only %d are recorded",
                 watch->plan.request.unit, pids->count, MAX_MEMBERS);
    if (pids->count > MAX_MEMBERS && !TAKE(watch->told_full, true))
        tell(watch, 0, note.text);
}

static int latest_exit_first(const void *a, const void *b) {
    return COMPARE((*(Session *const *)b)->exit_ns, (*(Session *const *)a)->exit_ns);
}

/* There is always room for a whole unit that has just died, which OnFailure= will ask for. */
static void limit_exited(UnitWatch *watch) {
    _cleanup_(array_clear) SessionList sessions = {0};

    unit_watch_list_sessions(watch, &sessions);
    ARRAY_SORT(&sessions, latest_exit_first);
    for (size_t i = watch->most_members + SPARE_EXITED; i < sessions.count; i++)
        if (sessions.items[i]->exit_ns)
            session_end(sessions.items[i], "it made room for processes that exited later", NULL,
                        NULL);
}

void unit_watch_update(UnitWatch *watch, const Tids *pids) {
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    Member *member;

    if (watch->opened && watch->attaching > 0)
        return;

    drop_departed(watch, pids);
    add_newcomers(watch, pids, watch->opened ? now : now + SETTLE_NS);
    DL_FOREACH(watch->members, member) {
        if (member->due_ns && member->due_ns <= now)
            try_member(member);
        if (member->due_ns)
            units_scan_at(watch->units, member->due_ns);
    }
    limit_exited(watch);
    finish_opening(watch);
}

static int check_rivals(const Units *units, const WatchPlan *plan, Error *error) {
    const AttachRequest *request = &plan->request;
    const UnitWatch *watch;

    DL_FOREACH(units->watches, watch) {
        const AttachRequest *other = &watch->plan.request;

        if (watch->plan.owner.uid != plan->owner.uid)
            continue;
        if (streq(other->unit, request->unit))
            return error_set(error, -EALREADY,
                             "%s is already being recorded, as %s; stop that first", other->unit,
                             other->name);
        if (streq(other->name, request->name))
            return error_set(error, -EEXIST, "the name %s already stands for %s", other->name,
                             other->unit);
    }
    return request_check_name_is_free(units->sessions, plan->owner.uid, request->name, error);
}

int unit_watch_start(Units *units, WatchPlan *plan, WatchOpened *opened, void *context,
                     Error *error) {
    Account *account = quota_account(units->sessions->quota, plan->owner.uid);
    _cleanup_(charge_release) Charge charge = charge_of(account, RESOURCE_SESSIONS);

    int r = account ? watch_plan_settle(plan, error) : error_oom(error);
    if (r >= 0)
        r = charge_add(&charge, 1, error);
    if (r >= 0)
        r = check_rivals(units, plan, error);
    if (r >= 0)
        r = units_prepare(units, error);
    if (r < 0)
        return r;

    UnitWatch *watch = malloc(sizeof(*watch));
    if (!watch)
        return error_oom(error);

    *watch = (UnitWatch){units, .opened = opened, .context = context};
    watch->plan = TAKE_STRUCT(*plan);
    watch->charge = TAKE_STRUCT(charge);
    watch->result = error_set(&watch->error, -ESRCH,
                              "%s has no processes; 'systemctl status' tells whether it runs",
                              watch->plan.request.unit);
    DL_APPEND(units->watches, watch);
    watch_save(watch);
    units_scan_soon(units);
    return 0;
}
