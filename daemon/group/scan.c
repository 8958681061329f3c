/* One job searches for the processes of every watch, and opens the nurseries that are missing. */
#include <sys/inotify.h>
#include <utlist.h>

#include "common/text.h"
#include "daemon/engine/engine.h"
#include "daemon/group/groups.h"

/* However fast a group forks. */
#define SCAN_INTERVAL_NS (25 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_S)

static void set_timer(Groups *groups) {
    if (!groups->due_ns || groups->scanning || groups->stopping)
        return;

    uint64_t at_ns = MAX(groups->due_ns, groups->scanned_ns + SCAN_INTERVAL_NS);
    sd_event_source_set_time(groups->timer, at_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(groups->timer, SD_EVENT_ONESHOT);
}

void groups_scan_at(Groups *groups, uint64_t monotonic_ns) {
    if (groups->due_ns && groups->due_ns <= monotonic_ns)
        return;
    groups->due_ns = monotonic_ns;
    set_timer(groups);
}

void groups_scan_soon(Groups *groups) {
    groups_scan_at(groups, 1);
}

/* One watch's part. It holds the watch. */
typedef struct Part {
    Search search;
    Watch *watch;
    Nursery *nursery;
    bool opens_nursery;
    Error refusal; /* Why it has got none. */
} Part;

typedef struct Scan {
    Groups *groups;
    Searches searches; /* Each is in a Part. */
    uint64_t began_ns;
} Scan;

/* Whichever engine a newcomer will get, it has samples until then. */
static void open_nursery(const Sessions *sessions, Part *part) {
    const WatchPlan *plan = &part->watch->plan;
    Employer employer = {sessions->spawner, quota_account(sessions->quota, plan->owner.uid),
                         &plan->owner};
    NurseryPlan nursery = {&employer, history_least_needs(), plan->request.children};

    if (target_check_host(&plan->owner, &part->refusal) >= 0 &&
        engine_type_in_history()->plan_history(&plan->request, &nursery.needs, &part->refusal) >= 0)
        nursery_open(sessions->histories, &nursery, &part->nursery, &part->refusal);
}

/* Returns whether it has just told them, since a process may have come before that. */
static bool tell_hooks(Part *part) {
    const char *name = part->search.request->unit ?: part->search.cgroup;

    return part->nursery && name && nursery_follow_cgroup(part->nursery, name, &part->refusal) > 0;
}

static int scan_run(void *state, _unused_ Error *error) {
    Scan *scan = state;
    bool is_incomplete = false;

    ARRAY_FOREACH(search, &scan->searches) {
        Part *part = CONTAINER_OF(*search, Part, search);

        if (part->opens_nursery)
            open_nursery(scan->groups->sessions, part);
        tell_hooks(part);
        if ((*search)->request->children)
            search_descendants(*search);
    }
    search_cgroups(&scan->searches, &scan->groups->marks);
    ARRAY_FOREACH(search, &scan->searches)
        is_incomplete |= tell_hooks(CONTAINER_OF(*search, Part, search));
    return is_incomplete;
}

static void part_free(Part *part) {
    free(part->search.cgroup);
    array_clear(&part->search.ancestors);
    array_clear(&part->search.pids);
    watch_unref(part->watch);
    free(part);
}

static void scan_finish(void *state, int result, const Error *error) {
    Scan *scan = state;
    Groups *groups = scan->groups;

    ARRAY_FOREACH(search, &scan->searches) {
        Part *part = CONTAINER_OF(*search, Part, search);

        if (result < 0)
            (*search)->result = error_set(&(*search)->error, result, "%s", error->text);
        if (part->opens_nursery)
            arrivals_begin(part->watch, part->nursery, &part->refusal);
        if (!part->watch->ended)
            watch_update(part->watch, *search, scan->began_ns);

        /* A scan that broke off has left its marks incomplete. A host without systemd stays so. */
        if ((*search)->result < 0 && (*search)->result != -ESRCH && !part->watch->ended)
            groups_scan_at(groups, clock_ns(CLOCK_MONOTONIC) + RETRY_NS);
        part_free(part);
    }
    array_clear(&scan->searches);
    if (result > 0)
        groups_scan_soon(groups);
    groups->scanning = false;
    groups->scanned_ns = clock_ns(CLOCK_MONOTONIC);
    set_timer(groups);
}

static int add_part(Scan *scan, Watch *watch) {
    Part *part = ARRAY_RESERVE(&scan->searches, 1) < 0 ? NULL : malloc(sizeof(*part));
    if (!part)
        return -ENOMEM;

    *part = (Part){{&watch->plan.request},
                   watch_ref(watch),
                   watch->arrivals.nursery,
                   !watch->arrivals.has_begun};
    if (text_assign(&part->search.cgroup, watch->cgroup) < 0 ||
        watch_list_ancestors(watch, &part->search.ancestors) < 0) {
        part_free(part);
        return -ENOMEM;
    }
    return ARRAY_PUSH(&scan->searches, &part->search);
}

static int on_due(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    static const JobType type = {sizeof(Scan), .run = scan_run, scan_finish};
    Groups *groups = context;
    Scan scan = {groups, .began_ns = clock_ns(CLOCK_MONOTONIC)};
    Watch *watch;

    groups->due_ns = 0;
    groups->scanning = true;
    DL_FOREACH(groups->watches, watch)
        if (add_part(&scan, watch) < 0)
            groups_scan_at(groups, scan.began_ns + RETRY_NS);
    job_submit(groups->sessions->jobs, POOL_FILES, CHORES_USER, &type, &scan);
    return 0;
}

/* Which change it was does not matter, and so neither does a queue that overflows. */
static int on_changes(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events,
                      void *groups) {
    char changes[4 * KIB];

    if (read(fd, changes, sizeof(changes)) > 0)
        groups_scan_soon(groups);
    return 0;
}

int groups_prepare(Groups *groups, Error *error) {
    sd_event *event = groups->sessions->event;
    int *fd = &groups->marks.inotify_fd;

    if (groups->stopping)
        return error_set(error, -ECANCELED, "the daemon is stopping");
    if (*fd < 0)
        *fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

    int r = *fd < 0 ? negative_errno() : 0;
    if (r >= 0 && !groups->changes)
        r = sd_event_add_io(event, &groups->changes, *fd, EPOLLIN, on_changes, groups);
    if (r >= 0 && !groups->timer)
        r = sd_event_add_time(event, &groups->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_due,
                              groups);
    return r < 0 ? error_set_errno(error, r, "cannot watch the cgroups with inotify") : 0;
}
