/* All the sessions, and what they share. */
#include <cpuid.h>
#include <sys/utsname.h>
#include <utlist.h>

#include "common/text.h"
#include "daemon/base/cgroup-name.h"
#include "daemon/base/unit-name.h"
#include "daemon/session/session.h"

static int describe_host(Host *host) {
    struct utsname names;
    unsigned eax = 0, ignored, vendor[4] = {0};

    uname(&names);
    __get_cpuid(0, &ignored, &vendor[0], &vendor[2], &vendor[1]);
    __get_cpuid(1, &eax, &ignored, &ignored, &ignored);

    Cpu cpu = {(char *)vendor, .family = eax >> 8 & 0xf, .model = eax >> 4 & 0xf, eax & 0xf};
    if (cpu.family >= 6)
        cpu.model |= (eax >> 16 & 0xf) << 4;
    if (cpu.family == 0xf)
        cpu.family += eax >> 20 & 0xff;
    return schema_copy(&host_schema, &(Host){names.nodename, names.release, cpu}, host);
}

int sessions_init(Sessions *sessions) {
    /* While no event exists, opening one makes the kernel patch itself, for 10 ms or so. */
    struct perf_event_attr warm = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = true,
    };
    Error ignored;

    sessions->warm_fd = perf_event_open_disabled(warm, 0, &ignored);

    int r = describe_host(&sessions->host)
                ?: histories_new(sessions->event, sessions->config, &sessions->histories);
    return r < 0 ? r : image_table_new(sessions->store, sessions->quota, &sessions->images);
}

void sessions_clear(Sessions *sessions) {
    if (!sessions->event)
        return;
    histories_free(sessions->histories);
    image_table_free(sessions->images);
    saved_sessions_free(sessions->saved);
    while (sessions->totals)
        free(TAKE(sessions->totals, sessions->totals->next));
    host_clear(&sessions->host);
    closep(&sessions->warm_fd);
}

void sessions_add_observer(Sessions *sessions, SessionObserver *observer) {
    size_t units = (observer->state_bytes + sizeof(max_align_t) - 1) / sizeof(max_align_t);

    observer->state_offset = sessions->observed_bytes;
    sessions->observed_bytes += units * sizeof(max_align_t);
    LL_APPEND(sessions->observers, observer);
}

void sessions_end_all(Sessions *sessions) {
    Session *session, *next;

    DL_FOREACH_SAFE(sessions->list, session, next)
        if (session->phase != PHASE_ATTACHING) {
            session->saved_name = (SavedName){0};
            session_end(session, "the daemon is stopping", NULL, NULL);
        }
}

static bool is_selected(const Session *session, const Selector *which) {
    return (!which->session || streq(which->session, session->tracee.request.name) ||
            session_is_in_group(session, which->session)) &&
           (!which->pid || which->pid == session->tracee.target.pid) &&
           (!which->unit || unit_name_means(which->unit, session->tracee.unit)) &&
           (!which->cgroup || cgroup_is_within(session->tracee.cgroup, which->cgroup)) &&
           (!which->container ||
            cgroup_container_length(session->tracee.cgroup, which->container)) &&
           labels_include(&session->tracee.request.labels, &which->labels);
}

int sessions_select(const Sessions *sessions, const Credentials *caller, const Selector *which,
                    SessionList *ret) {
    Session *session;

    DL_FOREACH(sessions->list, session)
        if (session->phase != PHASE_ATTACHING &&
            credentials_cover(caller, session->tracee.owner.uid) && is_selected(session, which) &&
            ARRAY_PUSH(ret, session) < 0)
            return -ENOMEM;
    return 0;
}

void sessions_warn(const Sessions *sessions, const SessionInfo *session, const char *message) {
    log_about(&(LogSubject){session->name, session->pid, session->owner}, LOG_WARNING, "%s",
              message);
    NOTIFY(sessions, announce, &(WatchReply){WATCH_NOTICE, *session, .message = (char *)message});
}
