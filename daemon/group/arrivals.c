/*
 * Decides which newcomers get a session. That takes some milliseconds of CPU time, which may be
 * more than the process itself does. So of a crowd, only those get one that last, or that have
 * ended in a way that may matter. The rest are folded together.
 */
#include <sys/wait.h>
#include <utlist.h>

#include "daemon/group/groups.h"

#define TICK_NS (25 * NS_PER_MS)

/* By then a program has loaded its libraries, which the engines and triggers look for. */
#define START_UP_NS (50 * NS_PER_MS)

#define CROWD_AGE_NS (500 * NS_PER_MS)

/* For each Merit. */
#define ALLOWANCE_SPACING_NS NS_PER_S
enum { ALLOWANCE_BURST = 16 };

enum { MAX_TRIES = 8, MAX_HURRIED = 64 };

struct Arrival {
    Watch *watch;
    Arrival *prev, *next;
    Newcomer *newcomer;
    pid_t pid;
    bool attaching;
    bool is_granted; /* It is to get a session, even if it ends. */
    bool is_hurried; /* A snapshot waits for it. */
    unsigned tries;
    uint64_t due_ns; /* Of the next try. */
};

typedef struct Settling {
    Watch *watch;
    struct Settling *next;
    sd_event_source *timer;
    void (*settled)(void *context);
    void *context;
} Settling;

static void tidy_soon(Watch *watch);

static int tidy_run(void *watch, _unused_ Error *error) {
    nursery_tidy(((Watch *)watch)->arrivals.nursery);
    return 0;
}

static void tidy_finish(void *state, _unused_ int result, _unused_ const Error *error) {
    Watch *watch = state;

    watch->arrivals.is_tidying = false;
    tidy_soon(watch);
    watch_unref(watch);
}

static void tidy_soon(Watch *watch) {
    static const JobType type = {.run = tidy_run, tidy_finish};
    Arrivals *arrivals = &watch->arrivals;

    if (watch->ended || arrivals->is_tidying || !TAKE(arrivals->needs_tidying, false))
        return;
    arrivals->is_tidying = true;
    job_submit(watch->groups->sessions->jobs, POOL_RINGS, watch->plan.owner.uid, &type,
               watch_ref(watch));
}

static void release(Arrival *arrival) {
    Arrivals *arrivals = &arrival->watch->arrivals;

    newcomer_release(arrival->newcomer);
    arrivals->needs_tidying = true;
    DL_DELETE(arrivals->list, arrival);
    free(arrival);
}

static bool is_settled(const Watch *watch) {
    const Arrival *arrival;

    DL_SEARCH_SCALAR(watch->arrivals.list, arrival, is_hurried, true);
    return !arrival || watch->ended;
}

/* By their timers, as whoever waits may end any watch or session. */
static void end_settlings(Watch *watch) {
    const Settling *settling;

    LL_FOREACH(watch->arrivals.settlings, settling)
        if (is_settled(watch))
            sd_event_source_set_time(settling->timer, 0);
}

static int on_settling_end(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    _cleanup_free_ Settling *settling = context;
    Watch *watch = settling->watch;

    if (!is_settled(watch))
        watch_tell(watch, 0,
                   "a snapshot goes without the newest processes, whose sessions are late");
    LL_DELETE(watch->arrivals.settlings, settling);
    sd_event_source_disable_unref(settling->timer);
    settling->settled(settling->context);
    watch_unref(watch);
    return 0;
}

static bool has_failed(const NewcomerStatus *status) {
    ManifestDeath death = death_of_status(status->status);

    return death_is_crash(&death);
}

static void fold(Arrival *arrival, const NewcomerStatus *status) {
    folded_add(&arrival->watch->folded, &status->name,
               &(ManifestFolded){NULL, 1, has_failed(status), status->ended_ns - status->born_ns,
                                 status->cpu_ns});
    release(arrival);
}

/* The process may be ending, or may not be ready for its engine. */
static bool may_pass(int result) {
    return result != -EACCES && result != -EDQUOT && result != -EALREADY && result != -EINVAL;
}

static void take_failure(Arrival *arrival, int result, const Error *error) {
    NewcomerStatus status = newcomer_status(arrival->newcomer);
    Watch *watch = arrival->watch;

    if (!status.is_adopted && may_pass(result) && ++arrival->tries < MAX_TRIES) {
        arrival->due_ns = clock_ns(CLOCK_MONOTONIC) + (TICK_NS << (arrival->tries - 1));
        arrival->is_hurried &= arrival->tries < 3;
    } else if (!status.is_adopted && status.ended_ns && result != -EACCES) {
        fold(arrival, &status);
    } else {
        if (status.is_adopted || !status.ended_ns)
            members_take_over(watch, arrival->pid, result, error);
        release(arrival);
    }
}

static void on_attached(void *context, int result, Session *session, const Error *error) {
    Arrival *arrival = context;
    Watch *watch = arrival->watch;

    arrival->attaching = false;
    if (watch->ended) {
        if (session)
            session_end(session, "stopped", NULL, NULL);
        release(arrival);
    } else if (result < 0) {
        take_failure(arrival, result, error);
    } else {
        if (!target_has_exited(&session->tracee.target))
            members_take_over(watch, arrival->pid, 0, NULL);
        release(arrival);
    }
    end_settlings(watch);
    watch_unref(watch);
}

static Session *find_relative(const Watch *watch, pid_t ancestor_pid) {
    Session *session, *found = NULL;

    DL_FOREACH(watch->groups->sessions->list, session)
        if (session->tracee.target.pid == ancestor_pid && watch_has_session(watch, session))
            found = session;
    return found ?: watch_eldest_session(watch);
}

static void adopt(Arrival *arrival, const NewcomerStatus *status) {
    Watch *watch = arrival->watch;
    Error error;

    arrival->is_granted = true;
    int r = watch_attach(watch, arrival->pid, false, arrival->newcomer,
                         find_relative(watch, status->ancestor_pid), on_attached, arrival, &error);
    if (r < 0) {
        take_failure(arrival, r, &error);
        return;
    }
    arrival->attaching = true;
    watch_ref(watch);
}

static bool allows(Arrivals *arrivals, Merit merit, uint64_t now_ns) {
    uint64_t from_ns = MAX(arrivals->spent_ns[merit], now_ns);

    if (from_ns >= now_ns + ALLOWANCE_BURST * ALLOWANCE_SPACING_NS)
        return false;
    arrivals->spent_ns[merit] = from_ns + ALLOWANCE_SPACING_NS;
    return true;
}

static bool has_merit(Arrivals *arrivals, const NewcomerStatus *status, uint64_t now_ns) {
    if (has_failed(status) &&
        allows(arrivals, WIFSIGNALED(status->status) ? MERIT_KILLED : MERIT_FAILED, now_ns))
        return true;
    return status->ended_ns - status->born_ns >= LONG_WAIT_NS &&
           allows(arrivals, MERIT_LASTED, now_ns);
}

static void judge(Arrival *arrival, uint64_t now_ns) {
    NewcomerStatus status = newcomer_status(arrival->newcomer);
    bool is_granted = arrival->is_granted || !status.is_in_crowd;
    bool is_ripe = (is_granted && now_ns >= status.exec_ns + START_UP_NS) ||
                   now_ns >= status.born_ns + CROWD_AGE_NS;

    /* A process whose session was stopped stays unrecorded, also after an exec. */
    if (status.has_given_way ||
        (status.came_by_exec && members_have_attached(arrival->watch, arrival->pid)))
        release(arrival);
    else if (status.ended_ns && !is_granted &&
             !has_merit(&arrival->watch->arrivals, &status, now_ns))
        fold(arrival, &status);
    else if (now_ns >= arrival->due_ns && (status.ended_ns || is_ripe || arrival->is_hurried))
        adopt(arrival, &status);
}

static void set_sources(Watch *watch) {
    Arrivals *arrivals = &watch->arrivals;
    int is_ticking = SD_EVENT_OFF;

    /* While it ticks, a birth need not wake the loop. */
    sd_event_source_get_enabled(arrivals->tick, &is_ticking);
    if (!arrivals->list || is_ticking != SD_EVENT_OFF)
        return;
    sd_event_source_set_enabled(arrivals->input, SD_EVENT_OFF);
    sd_event_source_set_time_relative(arrivals->tick, TICK_NS / NS_PER_US);
    sd_event_source_set_enabled(arrivals->tick, SD_EVENT_ONESHOT);
}

void arrivals_collect(Watch *watch) {
    Arrivals *arrivals = &watch->arrivals;

    if (!arrivals->tick)
        return;

    nursery_drain(arrivals->nursery);
    for (Newcomer *newcomer; (newcomer = nursery_take(arrivals->nursery));) {
        Arrival *arrival = malloc(sizeof(*arrival));

        if (!arrival) {
            newcomer_release(newcomer);
            continue;
        }
        *arrival = (Arrival){watch, .newcomer = newcomer, newcomer_status(newcomer).pid};
        DL_APPEND(arrivals->list, arrival);
    }

    uint64_t missed = nursery_missed(arrivals->nursery);
    if (missed != arrivals->missed) {
        folded_now(&watch->folded)->missed += missed - TAKE(arrivals->missed, missed);
        groups_scan_soon(watch->groups);
    }
    set_sources(watch);
}

bool arrivals_include(const Watch *watch, pid_t pid) {
    const Arrival *arrival;

    DL_SEARCH_SCALAR(watch->arrivals.list, arrival, pid, pid);
    return arrival;
}

/* An attach by pid that is under way may yet fail, so its newcomer waits. It can end the watch. */
static void judge_all(Watch *watch) {
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    Arrival *arrival, *next;

    watch_ref(watch);
    DL_FOREACH_SAFE(watch->arrivals.list, arrival, next)
        if (!arrival->attaching && !members_are_attaching(watch, arrival->pid))
            judge(arrival, now_ns);
    tidy_soon(watch);
    end_settlings(watch);
    watch_end_if_over(watch);
    watch_unref(watch);
}

static int on_input(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                    void *watch) {
    arrivals_collect(watch);
    return 0;
}

static int on_tick(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    Watch *watch = context;

    arrivals_collect(watch);
    if (!watch->arrivals.list)
        sd_event_source_set_enabled(watch->arrivals.input, SD_EVENT_ON);
    judge_all(watch);
    return 0;
}

void arrivals_settle(Watch *watch, uint64_t patience_ns, void (*settled)(void *context),
                     void *context) {
    size_t hurried = 0;
    Arrival *arrival;

    if (!watch->ended) {
        arrivals_collect(watch);
        DL_FOREACH(watch->arrivals.list, arrival)
            arrival->is_hurried |=
                newcomer_status(arrival->newcomer).ended_ns || hurried++ < MAX_HURRIED;
        judge_all(watch);
    }

    Settling *settling = is_settled(watch) ? NULL : calloc(1, sizeof(*settling));
    if (!settling || sd_event_add_time_relative(watch->groups->sessions->event, &settling->timer,
                                                CLOCK_MONOTONIC, patience_ns / NS_PER_US, 1,
                                                on_settling_end, settling) < 0) {
        free(settling);
        settled(context);
        return;
    }
    *settling = (Settling){watch_ref(watch), NULL, settling->timer, settled, context};
    LL_APPEND(watch->arrivals.settlings, settling);
}

void arrivals_begin(Watch *watch, Nursery *nursery, const Error *refusal) {
    const Sessions *sessions = watch->groups->sessions;
    Arrivals *arrivals = &watch->arrivals;
    Error note;

    arrivals->has_begun = true;
    arrivals->nursery = nursery;
    if (watch->ended)
        return;
    if (nursery &&
        sd_event_add_io(sessions->event, &arrivals->input, nursery_fd(nursery), EPOLLIN, on_input,
                        watch) >= 0 &&
        sd_event_add_time(sessions->event, &arrivals->tick, CLOCK_MONOTONIC, UINT64_MAX, 1, on_tick,
                          watch) >= 0) {
        sd_event_source_set_enabled(arrivals->tick, SD_EVENT_OFF);
        return;
    }
    arrivals->input = sd_event_source_disable_unref(arrivals->input);
    error_format(&note, 0, "a new process is recorded only once it has lived for 50 ms, as %s",
                 nursery ? "memory is short" : refusal->text);
    watch_tell(watch, 0, note.text);
}

void arrivals_stop(Watch *watch) {
    Arrivals *arrivals = &watch->arrivals;

    arrivals->input = sd_event_source_disable_unref(arrivals->input);
    arrivals->tick = sd_event_source_disable_unref(arrivals->tick);
    end_settlings(watch);
}

static int close_run(void *nursery, _unused_ Error *error) {
    nursery_close(nursery);
    return 0;
}

static void close_finish(_unused_ void *nursery, _unused_ int result, _unused_ const Error *error) {
}

void arrivals_clear(Watch *watch) {
    static const JobType type = {.run = close_run, close_finish};

    while (watch->arrivals.list)
        release(watch->arrivals.list);
    if (watch->arrivals.nursery)
        job_submit(watch->groups->sessions->jobs, POOL_FILES, watch->plan.owner.uid, &type,
                   watch->arrivals.nursery);
}
