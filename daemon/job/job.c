#include "daemon/job/job.h"

#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <utlist.h>

#include "common/array.h"
#include "common/lock.h"

typedef struct Share {
    unsigned threads; /* For all users but root, who has one more. */
    unsigned per_user;
} Share;

static const Share shares[POOL_COUNT] = {
    [POOL_ADMISSIONS] = {2, 1}, [POOL_RINGS] = {12, 3},   [POOL_FILES] = {12, 4},
    [POOL_PROBES] = {2, 1},     [POOL_COMMANDS] = {4, 2},
};

typedef struct Deferred {
    void (*release)(void *object);
    void *object;
} Deferred;

struct Job {
    const JobType *type;
    void *state;
    Lane *lane;
    PoolKind pool;
    uid_t user;
    Job *lane_prev, *lane_next;
    Job *prev, *next;
    Deadline deadline;
    ARRAY(Deferred) deferred;
    int result;
    Error error;
    max_align_t own_state[];
};

typedef struct Pool {
    Jobs *jobs;
    Share share;
    pthread_cond_t changed;
    Job *waiting, *running;
} Pool;

struct Jobs {
    uint64_t timeout_ns;
    sd_event_source *done_source;
    int done_fd;
    sd_event_source *preparer;
    Job *unprepared;
    size_t unfinished;
    ARRAY(pthread_t) threads;

    pthread_mutex_t lock; /* Guards what follows. */
    Pool pools[POOL_COUNT];
    Job *done;
    bool closing;
};

DEFINE_CLEANUP(Jobs *, jobs_free)

static _Thread_local Job *current;

Deadline *job_deadline(void) {
    return &current->deadline;
}

int job_defer(void (*release)(void *object), void *object) {
    return ARRAY_PUSH(&current->deferred, (Deferred){release, object});
}

static bool may_run(const Pool *pool, const Job *job) {
    unsigned own = 0, unprivileged = 0;
    const Job *other;

    DL_FOREACH(pool->running, other) {
        own += other->user == job->user;
        unprivileged += other->user != 0;
    }
    return own < pool->share.per_user && (job->user == 0 || unprivileged < pool->share.threads);
}

static Job *first_runnable(const Pool *pool) {
    Job *job = pool->waiting;

    while (job && !may_run(pool, job))
        job = job->next;
    return job;
}

static void move_job(Job *job, Job **from, Job **to) {
    DL_DELETE(*from, job);
    DL_APPEND(*to, job);
}

static void run_job(Job *job) {
    char usual_name[16];
    bool is_named = job->type->name && prctl(PR_GET_NAME, usual_name) == 0 &&
                    prctl(PR_SET_NAME, job->type->name) == 0;

    current = job;
    job->result = job->type->run(job->state, &job->error);
    while (job->deferred.count > 0) {
        Deferred last = job->deferred.items[--job->deferred.count];

        last.release(last.object);
    }
    array_clear(&job->deferred);
    if (is_named)
        prctl(PR_SET_NAME, usual_name);
}

static void *serve_pool(void *argument) {
    Pool *pool = argument;
    Jobs *jobs = pool->jobs;
    LOCK_SCOPE(&jobs->lock);

    while (!jobs->closing) {
        Job *job = first_runnable(pool);
        if (!job) {
            pthread_cond_wait(&pool->changed, &jobs->lock);
            continue;
        }

        move_job(job, &pool->waiting, &pool->running);
        pthread_mutex_unlock(&jobs->lock);
        run_job(job);
        pthread_mutex_lock(&jobs->lock);
        move_job(job, &pool->running, &jobs->done);
        eventfd_write(jobs->done_fd, 1);

        /* That can have made room for two: one of this user's, and one of another's. */
        if (pool->waiting)
            pthread_cond_signal(&pool->changed);
    }
    return NULL;
}

static void release_to_threads(Jobs *jobs, Job *job) {
    Pool *pool = &jobs->pools[job->pool];

    pthread_mutex_lock(&jobs->lock);
    DL_APPEND(pool->waiting, job);
    pthread_mutex_unlock(&jobs->lock);
    pthread_cond_signal(&pool->changed);
}

static int on_unprepared(sd_event_source *source, void *context) {
    Jobs *jobs = context;
    Job *job = jobs->unprepared;

    if (!job)
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);

    DL_DELETE(jobs->unprepared, job);
    job->type->prepare(job->state);
    release_to_threads(jobs, job);
    return 0;
}

/* Preparing waits for a turn of its own, so that no state changes under whoever submits. */
static void start(Jobs *jobs, Job *job) {
    if (!job->type->prepare) {
        release_to_threads(jobs, job);
        return;
    }
    DL_APPEND(jobs->unprepared, job);
    sd_event_source_set_enabled(jobs->preparer, SD_EVENT_ON);
}

static void lane_advance(Lane *lane) {
    if (!lane->busy && lane->queue) {
        lane->busy = true;
        start(lane->jobs, lane->queue);
    }
}

/* Finishes one job for each turn of the loop, so that clients are served in between. */
static int on_done(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events,
                   void *context) {
    Jobs *jobs = context;
    eventfd_t one;

    if (eventfd_read(fd, &one) < 0)
        return 0;

    pthread_mutex_lock(&jobs->lock);
    _cleanup_free_ Job *job = jobs->done;
    DL_DELETE(jobs->done, job);
    pthread_mutex_unlock(&jobs->lock);

    job->type->finish(job->state, job->result, &job->error);
    jobs->unfinished--;
    if (job->lane) {
        DL_DELETE2(job->lane->queue, job, lane_prev, lane_next);
        job->lane->busy = false;
        lane_advance(job->lane);
    }
    return 0;
}

static Job *job_new(Jobs *jobs, PoolKind pool, uid_t user, const JobType *type, void *state) {
    Job *job = malloc(sizeof(*job) + type->size);

    if (!job) {
        type->finish(state, -ENOMEM, &(Error){"out of memory"});
        return NULL;
    }
    *job = (Job){type, state, NULL, pool, user, .deadline = {jobs->timeout_ns, jobs->timeout_ns}};
    if (type->size > 0)
        job->state = memcpy(job->own_state, state, type->size);
    jobs->unfinished++;
    return job;
}

void job_submit(Jobs *jobs, PoolKind pool, uid_t user, const JobType *type, void *state) {
    Job *job = job_new(jobs, pool, user, type, state);

    if (job)
        start(jobs, job);
}

void lane_submit(Lane *lane, const JobType *type, void *state) {
    Job *job = job_new(lane->jobs, lane->pool, lane->user, type, state);

    if (!job)
        return;
    job->lane = lane;
    DL_APPEND2(lane->queue, job, lane_prev, lane_next);
    lane_advance(lane);
}

static int start_pool(Jobs *jobs, PoolKind kind) {
    Pool *pool = &jobs->pools[kind];

    *pool = (Pool){jobs, shares[kind], PTHREAD_COND_INITIALIZER};
    int r = ARRAY_RESERVE(&jobs->threads, pool->share.threads + 1);
    for (unsigned i = 0; r >= 0 && i <= pool->share.threads; i++) {
        r = -pthread_create(&jobs->threads.items[jobs->threads.count], NULL, serve_pool, pool);
        jobs->threads.count += r >= 0;
    }
    return r;
}

int jobs_new(sd_event *event, uint64_t timeout_ns, Jobs **ret) {
    _cleanup_(jobs_freep) Jobs *jobs = malloc(sizeof(*jobs));
    if (!jobs)
        return -ENOMEM;

    *jobs = (Jobs){timeout_ns, .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = jobs->done_fd < 0
                ? negative_errno()
                : sd_event_add_io(event, &jobs->done_source, jobs->done_fd, EPOLLIN, on_done, jobs);
    if (r >= 0)
        r = sd_event_add_defer(event, &jobs->preparer, on_unprepared, jobs);
    for (PoolKind kind = 0; r >= 0 && kind < POOL_COUNT; kind++)
        r = start_pool(jobs, kind);
    if (r < 0)
        return r;

    *ret = TAKE_PTR(jobs);
    return 0;
}

bool jobs_are_idle(const Jobs *jobs) {
    return jobs->unfinished == 0;
}

void jobs_free(Jobs *jobs) {
    if (!jobs)
        return;

    pthread_mutex_lock(&jobs->lock);
    jobs->closing = true;
    pthread_mutex_unlock(&jobs->lock);
    for (PoolKind kind = 0; kind < POOL_COUNT; kind++)
        pthread_cond_broadcast(&jobs->pools[kind].changed);
    ARRAY_FOREACH(thread, &jobs->threads)
        pthread_join(*thread, NULL);

    array_clear(&jobs->threads);
    sd_event_source_disable_unref(jobs->done_source);
    sd_event_source_disable_unref(jobs->preparer);
    closep(&jobs->done_fd);
    free(jobs);
}
