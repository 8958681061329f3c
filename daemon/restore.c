#include "daemon/restore.h"

#include "common/text.h"
#include "daemon/session/attach.h"

#define PATIENCE_NS (10 * NS_PER_S)

typedef struct Restore {
    Sessions *sessions;
    Groups *groups;
    const Server *server;
    size_t pending;
    uint64_t deadline_ns;
} Restore;

/* There is one in a daemon's life, and it can outlast restore_sessions(). */
static Restore restore;

static int forget_run(void *saved, _unused_ Error *error) {
    saved_sessions_remove_earlier(saved);
    return 0;
}

static void forget_finish(_unused_ void *saved, _unused_ int result, _unused_ const Error *error) {
    restore.sessions = NULL;
}

/* Behind the watches' own entries, so that a kill at any moment leaves the old or the new. */
static void step(void) {
    static const JobType type = {.run = forget_run, .finish = forget_finish};

    if (--restore.pending == 0)
        lane_submit(&restore.groups->reloads, &type, restore.sessions->saved);
}

static void on_attached(void *context, int result, _unused_ Session *session, const Error *error) {
    const SavedSession *entry = context;

    if (result < 0)
        log_about(&(LogSubject){entry->request.name, entry->request.pid, entry->owner.uid},
                  result == -ESRCH ? LOG_INFO : LOG_WARNING, "not attached again: %s", error->text);
    step();
}

/* A service can have groups that its account lacks, so those of the process count too. */
static void drop_lost_groups(Credentials *owner, pid_t pid) {
    _cleanup_(credentials_clear) Credentials account = {.gid = owner->gid};
    _cleanup_(target_close) Target target = TARGET_NONE;
    char user[16];
    Error ignored;

    snprintf(user, sizeof(user), "%u", owner->uid);
    credentials_of_user(user, &account, &ignored);
    target_open(pid, &target, &ignored);
    for (size_t i = owner->groups.count; i-- > 0;)
        if (!credentials_have_group(&account, owner->groups.items[i]) &&
            !target_has_group(&target, owner->groups.items[i]))
            ARRAY_REMOVE(&owner->groups, i, 1);
}

static int check_owner(const SavedSession *entry, Credentials *owner, Error *error) {
    if (schema_copy(&credentials_schema, &entry->owner, owner) < 0)
        return error_oom(error);
    if (owner->uid == geteuid())
        return 0;

    drop_lost_groups(owner, entry->request.pid);
    return server_check_user(restore.server, owner, error);
}

static int attach_again(const SavedSession *entry, const Credentials *owner, Error *error) {
    _cleanup_(attach_request_clear) AttachRequest request = {0};

    if (schema_copy(&attach_request_schema, &entry->request, &request) < 0)
        return error_oom(error);

    request.again = request.await_functions = true;
    request.at_exec = false;
    return attach_start(restore.sessions, owner, &request, NULL, on_attached, (void *)entry, error);
}

/* A tree's processes may have lost their parents since, so each that had a session is named. */
static int list_ancestors(const SavedSession *tree, Ancestors *ret) {
    int r = ARRAY_PUSH(ret, (Ancestor){tree->request.pid, tree->process_start ?: UINT64_MAX});

    ARRAY_FOREACH(earlier, saved_sessions_earlier(restore.sessions->saved)) {
        const SavedSession *entry = &earlier->entry;
        const char *rest =
            entry->request.name ? skip_prefix(entry->request.name, tree->request.name) : NULL;

        if (r >= 0 && entry->grouped && entry->owner.uid == tree->owner.uid &&
            entry->process_start && rest && *rest == '-' &&
            !rest[1 + strspn(rest + 1, "0123456789.")])
            r = ARRAY_PUSH(ret, (Ancestor){entry->request.pid, entry->process_start});
    }
    return r;
}

static int watch_again(const SavedSession *entry, const Credentials *owner, Error *error) {
    _cleanup_(watch_plan_clear) WatchPlan plan = {0};
    _cleanup_(array_clear) Ancestors known = {0};

    if (schema_copy(&watch_plan_schema, &(WatchPlan){*owner, entry->request}, &plan) < 0 ||
        (entry->request.children && list_ancestors(entry, &known) < 0))
        return error_oom(error);
    return watch_start(restore.groups, &plan, &known, NULL, NULL, error);
}

static void take_up(const SavedSession *entry) {
    _cleanup_(credentials_clear) Credentials owner = {0};
    bool is_watch = attach_request_is_for_group(&entry->request);
    Error error;

    restore.pending++;
    int r = check_owner(entry, &owner, &error);
    if (r >= 0)
        r = is_watch ? watch_again(entry, &owner, &error) : attach_again(entry, &owner, &error);
    if (r < 0 || is_watch)
        on_attached((void *)entry, r, NULL, &error);
}

static int load_run(void *histories, _unused_ Error *error) {
    histories_load_hooks(histories);
    return 0;
}

static void load_finish(_unused_ void *histories, _unused_ int result,
                        _unused_ const Error *error) {
    restore.deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
}

int restore_sessions(const Server *server, Groups *groups, Error *error) {
    static const JobType load = {.run = load_run, load_finish};
    Sessions *sessions = server->sessions;

    int r = saved_sessions_open(sessions->store, &sessions->saved, error);
    if (r < 0)
        return r;

    /* The time that the kernel takes to verify the hooks is no fault of any session's. */
    restore = (Restore){sessions, groups, server, 1, clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS};
    if (saved_sessions_earlier(sessions->saved)->count > 0) {
        restore.deadline_ns = UINT64_MAX;
        job_submit(sessions->jobs, POOL_FILES, geteuid(), &load, sessions->histories);
    }
    ARRAY_FOREACH(earlier, saved_sessions_earlier(sessions->saved))
        if (!earlier->entry.grouped && earlier->entry.request.name)
            take_up(&earlier->entry);
    step();

    for (uint64_t now;
         r >= 0 && restore.sessions && (now = clock_ns(CLOCK_MONOTONIC)) < restore.deadline_ns;)
        r = sd_event_run(sessions->event,
                         MIN(restore.deadline_ns - now, PATIENCE_NS) / NS_PER_US + 1);
    return r < 0 ? error_set_errno(error, r, "the event loop failed") : 0;
}
