/* All the sessions, and what they share. */
#include <cpuid.h>
#include <sys/utsname.h>
#include <utlist.h>

#include "common/text.h"
#include "daemon/command/runner.h"
#include "daemon/session/session.h"
#include "daemon/trigger/standing.h"
#include "daemon/unit/name.h"

enum {
    RING_THREADS = 4,
    RING_THREADS_PER_USER = 3,
    WORKER_THREADS = 12,
    WORKER_THREADS_PER_USER = 4,
};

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

int sessions_init(Sessions *sessions, sd_event *event, const Config *config, Quota *quota,
                  Store *store) {
    /* While no event exists, opening one makes the kernel patch itself, for 10 ms or so. */
    struct perf_event_attr warm = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = true,
    };
    Error ignored;

    *sessions = (Sessions){event, config, store, quota};
    sessions->warm_fd = perf_event_open_disabled(warm, 0, &ignored);

    int r = describe_host(&sessions->host);
    if (r >= 0)
        r = spawner_new(config->worker_timeout_ns, &sessions->spawner);
    if (r >= 0)
        r = image_table_new(store, quota, &sessions->images);
    if (r >= 0)
        r = pool_new(event, RING_THREADS, RING_THREADS_PER_USER, &sessions->ring_pool);
    if (r >= 0)
        r = pool_new(event, WORKER_THREADS, WORKER_THREADS_PER_USER, &sessions->worker_pool);
    if (r >= 0)
        r = prober_new(event, sessions->spawner, &sessions->prober);
    if (r >= 0)
        r = runner_new(sessions, &sessions->runner);
    return r;
}

void sessions_clear(Sessions *sessions) {
    if (!sessions->event)
        return;
    pool_free(sessions->ring_pool);
    pool_free(sessions->worker_pool);
    prober_free(sessions->prober);
    standing_free(sessions->standing);
    runner_free(sessions->runner);
    image_table_free(sessions->images);
    spawner_free(sessions->spawner);
    saved_sessions_free(sessions->saved);
    while (sessions->totals)
        free(TAKE(sessions->totals, sessions->totals->next));
    host_clear(&sessions->host);
    closep(&sessions->warm_fd);
}

bool sessions_are_idle(const Sessions *sessions) {
    return pool_is_idle(sessions->ring_pool) && pool_is_idle(sessions->worker_pool) &&
           prober_is_idle(sessions->prober) && runner_is_idle(sessions->runner) &&
           sessions->warming_up == 0;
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
    return (!which->session || streq(which->session, session->request.name) ||
            session_is_in_group(session, which->session)) &&
           (!which->pid || which->pid == session->target.pid) &&
           (!which->unit || unit_name_means(which->unit, session->unit)) &&
           labels_include(&session->request.labels, &which->labels);
}

int sessions_select(const Sessions *sessions, const Credentials *caller, const Selector *which,
                    SessionList *ret) {
    Session *session;

    DL_FOREACH(sessions->list, session)
        if (session->phase != PHASE_ATTACHING && credentials_cover(caller, session->owner.uid) &&
            is_selected(session, which) && ARRAY_PUSH(ret, session) < 0)
            return -ENOMEM;
    return 0;
}

void sessions_warn(const Sessions *sessions, const SessionInfo *session, const char *message) {
    log_about(&(LogSubject){session->name, session->pid, session->owner}, LOG_WARNING, "%s",
              message);
    if (sessions->warning_listener)
        sessions->warning_listener(sessions->listener_context, session, message);
}
