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

/* With a nursery, the hooks tell only of the forks that they have not taken up. Perf tells of all.
 */
static void on_fork(SessionObserver *self, Session *session) {
    Watch *watch = watch_of(self, session);

    if (watch && !(watch->arrivals.nursery && session->tracee.has_thread_rings &&
                   history_is_hooked(session->tracee.history)))
        groups_scan_soon(watch->groups);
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

/* One session of a group speaks for it, so that an incident does not say the same many times. */
static void annotate(SessionObserver *self, Session *session, Manifest *manifest, int *result) {
    Watch *watch = watch_of(self, session);

    if (watch && session == watch_eldest_session(watch) &&
        folded_describe(&watch->folded, manifest) < 0)
        *result = -ENOMEM;
}

void groups_init(Groups *groups, Sessions *sessions) {
    *groups =
        (Groups){{.end = on_end, .fork = on_fork, .exit = on_process_exit, .annotate = annotate},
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
