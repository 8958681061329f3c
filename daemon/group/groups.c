/* The groups as an observer of sessions. */
#include "daemon/group/groups.h"

#include <utlist.h>

#include "common/text.h"
#include "daemon/base/cgroup-name.h"
#include "daemon/base/unit-name.h"

static Watch *watch_of(SessionObserver *self, const Session *session) {
    Watch *watch;

    DL_FOREACH(CONTAINER_OF(self, Groups, observer)->watches, watch)
        if (watch_has_session(watch, session))
            return watch;
    return NULL;
}

/*
 * The hooks tell only of the forks that they have not taken up, and perf events of all. A process
 * of a group may have a session that was attached by its pid.
 */
static void on_fork(SessionObserver *self, Session *session) {
    Groups *groups = CONTAINER_OF(self, Groups, observer);
    const Tracee *tracee = &session->tracee;
    const Watch *watch;

    DL_FOREACH(groups->watches, watch)
        if (watch_has_session(watch, session)
                ? !(watch->arrivals.nursery && tracee->has_thread_rings &&
                    history_is_hooked(tracee->history))
                : watch->plan.owner.uid == tracee->owner.uid &&
                      members_include(watch, tracee->target.pid))
            groups_scan_soon(groups);
}

static void on_process_exit(SessionObserver *self, Session *session) {
    Watch *watch = watch_of(self, session);

    if (!watch)
        return;
    members_note_exit(watch, session);
    if (!watch->arrivals.nursery)
        groups_scan_soon(watch->groups);
}

static void on_end(SessionObserver *self, Session *session) {
    Watch *watch = watch_of(self, session);

    if (watch)
        watch_end_if_over(watch);
}

/* What it keeps in a session: NULL, or the totals of a watch that has ended. */
static Folded **folded_of(const SessionObserver *self, Session *session) {
    return session_observed(session, self);
}

/* One session of a group speaks for it, so that an incident does not say the same many times. */
static void annotate(SessionObserver *self, Session *session, Manifest *manifest, int *result) {
    Watch *watch = watch_of(self, session);
    Folded *folded = watch && session == watch_eldest_session(watch) ? &watch->folded
                                                                     : *folded_of(self, session);

    if (folded && folded_describe(folded, manifest) < 0)
        *result = -ENOMEM;
}

static void on_close(SessionObserver *self, Session *session) {
    free(*folded_of(self, session));
}

void groups_bequeath_folded(Groups *groups, const Watch *watch) {
    Session *heir = watch_eldest_session(watch);
    Folded **folded = heir ? folded_of(&groups->observer, heir) : NULL;

    if (folded && (*folded = *folded ?: malloc(sizeof(**folded))))
        **folded = watch->folded;
}

void groups_init(Groups *groups, Sessions *sessions) {
    *groups = (Groups){{sizeof(Folded *), .close = on_close, .end = on_end, .fork = on_fork,
                        .exit = on_process_exit, .annotate = annotate},
                       sessions,
                       .reloads = {sessions->jobs, POOL_FILES, CHORES_USER},
                       .marks.inotify_fd = -1};
    sessions_add_observer(sessions, &groups->observer);
}

static bool is_selected(const Watch *watch, const Selector *which) {
    const AttachRequest *request = &watch->plan.request;

    return !which->pid && (!which->session || streq(which->session, request->name)) &&
           (!which->unit || unit_name_means(which->unit, request->unit)) &&
           (!which->cgroup || cgroup_is_within(watch->cgroup, which->cgroup)) &&
           (!which->container || cgroup_container_length(watch->cgroup, which->container) ||
            streq(which->container, request->container ?: "")) &&
           labels_include(&request->labels, &which->labels);
}

bool groups_select_whole(Groups *groups, const Session *session, const Selector *which) {
    const Watch *watch = watch_of(&groups->observer, session);

    return watch && is_selected(watch, which);
}

int groups_select(const Groups *groups, const Credentials *caller, const Selector *which,
                  WatchList *ret) {
    Watch *watch;

    DL_FOREACH(groups->watches, watch)
        if (credentials_cover(caller, watch->plan.owner.uid) && is_selected(watch, which) &&
            ARRAY_PUSH(ret, watch) < 0)
            return -ENOMEM;
    return 0;
}

void groups_stop(Groups *groups) {
    Watch *watch, *next;

    groups->stopping = true;
    groups->timer = sd_event_source_disable_unref(groups->timer);
    groups->changes = sd_event_source_disable_unref(groups->changes);
    DL_FOREACH_SAFE(groups->watches, watch, next)
        watch_end(watch);
}

void groups_clear(Groups *groups) {
    if (groups->sessions)
        cgroup_marks_clear(&groups->marks);
}
