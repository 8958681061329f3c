#include "daemon/group/watch.h"

#include <utlist.h>

#include "common/text.h"
#include "daemon/group/groups.h"
#include "daemon/session/request.h"

void watch_tell(Watch *watch, pid_t pid, const char *text) {
    const WatchPlan *plan = &watch->plan;

    log_about(&(LogSubject){plan->request.name, pid, plan->owner.uid}, LOG_WARNING, "%s", text);
    if (watch->opening.done)
        strings_add(&watch->opening.notes, "%s", text);
}

bool watch_has_session(const Watch *watch, const Session *session) {
    return session->tracee.owner.uid == watch->plan.owner.uid &&
           session_is_in_group(session, watch->plan.request.name);
}

static bool has_begun(const Session *session) {
    return session->phase == PHASE_RECORDING || session->phase == PHASE_EXITED;
}

int watch_list_sessions(const Watch *watch, SessionList *ret) {
    Session *session;

    DL_FOREACH(watch->groups->sessions->list, session)
        if (has_begun(session) && watch_has_session(watch, session) && ARRAY_PUSH(ret, session) < 0)
            return -ENOMEM;
    return 0;
}

Session *watch_eldest_session(const Watch *watch) {
    Session *session, *exited = NULL;

    DL_FOREACH(watch->groups->sessions->list, session) {
        if (!has_begun(session) || !watch_has_session(watch, session))
            continue;
        if (!session->exit_ns)
            return session;
        exited = exited ?: session;
    }
    return exited;
}

/* An orphan is no longer found from the root, so each process that has a session counts too. */
int watch_list_ancestors(const Watch *watch, Ancestors *ret) {
    _cleanup_(array_clear) SessionList sessions = {0};

    int r = watch->plan.request.children ? watch_list_sessions(watch, &sessions) : 0;
    ARRAY_FOREACH(ancestor, &watch->ancestors)
        r = r ?: ARRAY_PUSH(ret, *ancestor);
    ARRAY_FOREACH(session, &sessions)
        if (r >= 0 && !(*session)->exit_ns && (*session)->tracee.process_start)
            r = ARRAY_PUSH(
                ret, (Ancestor){(*session)->tracee.target.pid, (*session)->tracee.process_start});
    return r;
}

Watch *watch_ref(Watch *watch) {
    watch->refs++;
    return watch;
}

void watch_unref(Watch *watch) {
    if (--watch->refs > 0)
        return;
    arrivals_clear(watch);
    members_clear(watch);
    array_clear(&watch->ancestors);
    strings_clear(&watch->opening.notes);
    watch_plan_clear(&watch->plan);
    free(watch->cgroup);
    free(watch);
}

static void end_because(Watch *watch, int result, const Error *error) {
    if (TAKE(watch->ended, true))
        return;
    if (watch->opening.done)
        TAKE_PTR(watch->opening.done)(watch->opening.context, result, NULL, error);
    groups_bequeath_folded(watch->groups, watch);
    charge_release(&watch->charge);
    watch_forget(watch);
    NOTIFY(watch->groups->sessions, group_end, watch->plan.owner.uid, watch->plan.request.name);
    DL_DELETE(watch->groups->watches, watch);
    groups_scan_soon(watch->groups);
    arrivals_stop(watch);
    watch_unref(watch);
}

void watch_end(Watch *watch) {
    end_because(watch, -ECANCELED, &(Error){"it was stopped before recording began"});
}

static void end_sessions(const SessionList *sessions, const char *why) {
    ARRAY_FOREACH(session, sessions)
        session_end(*session, why, NULL, NULL);
}

void watch_end_with_sessions(Watch *watch, const char *why) {
    _cleanup_(array_clear) SessionList sessions = {0};

    watch_list_sessions(watch, &sessions);
    watch_end(watch);
    end_sessions(&sessions, why);
}

void watch_end_if_over(Watch *watch) {
    if (watch->plan.request.children && watch->was_scanned && !watch->opening.done &&
        !watch->arrivals.list && !members_are_pending(watch) && !watch_eldest_session(watch))
        watch_end(watch);
}

void watch_finish_opening(Watch *watch) {
    _cleanup_(array_clear) SessionList sessions = {0};
    Opening *opening = &watch->opening;
    Error error = opening->error;

    if (!opening->done || opening->attaching > 0)
        return;
    if (opening->has_session && !opening->has_failed) {
        if (opening->skipped > 1)
            strings_add(&opening->notes, "%zu more are skipped, and pttraced's log says why",
                        opening->skipped - 1);
        TAKE_PTR(opening->done)(opening->context, 0, watch, NULL);
        strings_clear(&opening->notes);
        return;
    }
    watch_list_sessions(watch, &sessions);
    end_because(watch, opening->result, &error);
    end_sessions(&sessions, error.text);
}

/* A tree is saved with the time at which its root began, as the pid alone may come to be another's.
 */
static void take_subject(Watch *watch, const Search *search) {
    if (!watch->cgroup)
        text_assign(&watch->cgroup, search->cgroup);
    if (watch->ancestors.count > 0)
        watch->ancestors.items[0] = search->ancestors.items[0];
    if (!TAKE(watch->was_scanned, true) && !*watch->saved_name.text)
        watch_save(watch);
}

void watch_update(Watch *watch, const Search *search, uint64_t began_ns) {
    Opening *opening = &watch->opening;

    if (search->result < 0 && opening->done && !opening->has_begun) {
        end_because(watch, search->result, &search->error);
    } else if (search->result < 0) {
        watch_tell(watch, 0, search->error.text);
    } else {
        take_subject(watch, search);
        members_update(watch, &search->pids, began_ns);
        watch_finish_opening(watch);
        watch_end_if_over(watch);
    }
}

int watch_attach(Watch *watch, pid_t pid, bool is_first, Newcomer *newcomer, Session *relative,
                 AttachDone *done, void *context, Error *error) {
    const WatchPlan *plan = &watch->plan;
    _cleanup_(attach_request_clear) AttachRequest request = {0};
    _cleanup_free_ char *name = text_format("%s-%d", plan->request.name, pid);
    AttachRequest borrowed = plan->request;

    /* The pid may have been another's, whose session is in its grace period. */
    for (unsigned number = 2; name && number < 10 &&
                              request_name_is_taken(watch->groups->sessions, plan->owner.uid, name);
         number++)
        free(TAKE(name, text_format("%.*s-%d.%u", MAX_GROUP_NAME_BYTES - 2, plan->request.name, pid,
                                    number)));

    borrowed.pid = pid;
    borrowed.name = name;
    borrowed.children = false;
    borrowed.cgroup = borrowed.container = NULL;
    borrowed.at_exec &= is_first && pid == plan->request.pid;
    borrowed.await_functions |= !is_first;
    if (!name || schema_copy(&attach_request_schema, &borrowed, &request) < 0)
        return error_oom(error);

    Membership membership = {{plan->request.name, plan->after_recording},
                             watch->cgroup,
                             watch->arrivals.nursery,
                             newcomer,
                             relative};
    return attach_start(watch->groups->sessions, &plan->owner, &request, &membership, done, context,
                        error);
}

static const Watch *find_named(const Groups *groups, uid_t owner, const char *name) {
    const Watch *watch;

    DL_FOREACH(groups->watches, watch)
        if (watch->plan.owner.uid == owner && streq(watch->plan.request.name, name))
            break;
    return watch;
}

/* After its root: "postgres", and for a second one "postgres.2". */
static int name_tree(const Groups *groups, WatchPlan *plan, Error *error) {
    _cleanup_(target_close) Target target = TARGET_NONE;
    char **name = &plan->request.name;
    TaskName root = {""};

    int r = target_open(plan->request.pid, &target, error);
    if (r < 0)
        return r;

    target_read_name(&target, target.pid, &root);
    request_mend_name(root.text);
    const char *stem = root.text[strspn(root.text, "0123456789")] ? root.text : "process";
    *name = strdup(stem);
    for (unsigned number = 2;
         *name && (find_named(groups, plan->owner.uid, *name) ||
                   request_name_is_taken(groups->sessions, plan->owner.uid, *name));
         number++)
        free(TAKE(*name, text_format("%s.%u", stem, number)));
    return *name ? 0 : error_oom(error);
}

static int check_rivals(const Groups *groups, const WatchPlan *plan, Error *error) {
    Error subject = watch_plan_subject(plan);
    const Watch *watch;

    DL_FOREACH(groups->watches, watch)
        if (watch->plan.owner.uid == plan->owner.uid &&
            streq(watch_plan_subject(&watch->plan).text, subject.text))
            return error_set(error, -EALREADY,
                             "%s is already being recorded, as %s; stop that first", subject.text,
                             watch->plan.request.name);
    if ((watch = find_named(groups, plan->owner.uid, plan->request.name)))
        return error_set(error, -EEXIST, "the name %s already stands for %s", plan->request.name,
                         watch_plan_subject(&watch->plan).text);
    return request_check_name_is_free(groups->sessions, plan->owner.uid, plan->request.name, error);
}

static int fill_in(Watch *watch, const Ancestors *known) {
    const AttachRequest *request = &watch->plan.request;
    int r = text_assign(&watch->cgroup, request->cgroup);

    if (!known && request->pid)
        return r ?: ARRAY_PUSH(&watch->ancestors, (Ancestor){request->pid});
    for (size_t i = 0; r >= 0 && known && i < known->count; i++)
        r = ARRAY_PUSH(&watch->ancestors, known->items[i]);
    return r;
}

int watch_start(Groups *groups, WatchPlan *plan, const Ancestors *known, WatchOpened *opened,
                void *context, Error *error) {
    Account *account = quota_account(groups->sessions->quota, plan->owner.uid);
    _cleanup_(charge_release) Charge charge = charge_of(account, RESOURCE_SESSIONS);

    int r = account ? watch_plan_settle(plan, error) : error_oom(error);
    if (r >= 0 && !plan->request.name)
        r = name_tree(groups, plan, error);
    r = r ?: charge_add(&charge, 1, error) ?: check_rivals(groups, plan, error) ?: groups_prepare(groups, error);
    if (r < 0)
        return r;

    Watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return error_oom(error);

    *watch = (Watch){groups, .refs = 1, .opening = {opened, context},
                     .folded = {history_length_ns(&plan->request)}};
    watch->plan = TAKE_STRUCT(*plan);
    if (fill_in(watch, known) < 0) {
        watch_unref(watch);
        return error_oom(error);
    }
    watch->charge = TAKE_STRUCT(charge);
    watch->opening.result =
        error_set(&watch->opening.error, -ESRCH, "%s has no processes%s",
                  watch_plan_subject(&watch->plan).text,
                  watch->plan.request.unit ? "; 'systemctl status' tells whether it runs"
                                           : ", or does not exist");
    DL_APPEND(groups->watches, watch);
    if (known || !watch->plan.request.children)
        watch_save(watch);
    groups_scan_soon(groups);
    return 0;
}
