#include "daemon/pool.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <utlist.h>

struct Pool {
    sd_event_source *source;
    int done_fd;
    sd_event_source *preparer;
    Job *unprepared;
    size_t unfinished;
    unsigned threads_per_user;
    unsigned thread_count;

    pthread_mutex_t lock; /* Guards what follows. */
    pthread_cond_t changed;
    Job *waiting, *running, *done;
    bool closing;

    pthread_t threads[];
};

DEFINE_CLEANUP(Pool *, pool_free)

static Job *first_runnable(const Pool *pool) {
    Job *job, *other;

    DL_FOREACH(pool->waiting, job) {
        unsigned busy = 0;

        DL_FOREACH(pool->running, other)
            busy += other->user == job->user;
        if (busy < pool->threads_per_user)
            return job;
    }
    return NULL;
}

static void move_job(Job *job, Job **from, Job **to) {
    DL_DELETE(*from, job);
    DL_APPEND(*to, job);
}

static void *run_jobs(void *argument) {
    Pool *pool = argument;

    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        Job *job = first_runnable(pool);
        if (!job) {
            pthread_cond_wait(&pool->changed, &pool->lock);
            continue;
        }

        move_job(job, &pool->waiting, &pool->running);
        pthread_mutex_unlock(&pool->lock);
        job->type->run(job);
        pthread_mutex_lock(&pool->lock);
        move_job(job, &pool->running, &pool->done);
        eventfd_write(pool->done_fd, 1);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void release_to_threads(Pool *pool, Job *job) {
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->waiting, job);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->changed);
}

static int on_unprepared(sd_event_source *source, void *context) {
    Pool *pool = context;
    Job *job = pool->unprepared;

    if (!job)
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);

    DL_DELETE(pool->unprepared, job);
    job->type->prepare(job);
    release_to_threads(pool, job);
    return 0;
}

/* Preparing waits for a turn of its own, so that no state changes under whoever submits. */
static void start(Pool *pool, Job *job) {
    if (!job->type->prepare) {
        release_to_threads(pool, job);
        return;
    }
    DL_APPEND(pool->unprepared, job);
    sd_event_source_set_enabled(pool->preparer, SD_EVENT_ON);
}

static void lane_advance(Lane *lane) {
    if (!lane->busy && lane->jobs) {
        lane->busy = true;
        start(lane->pool, lane->jobs);
    }
}

/* Finishes one job for each turn of the loop, so that clients are served in between. */
static int on_done(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events,
                   void *context) {
    Pool *pool = context;
    eventfd_t one;

    if (eventfd_read(fd, &one) < 0)
        return 0;

    pthread_mutex_lock(&pool->lock);
    Job *job = pool->done;
    DL_DELETE(pool->done, job);
    pthread_mutex_unlock(&pool->lock);

    Lane *lane = job->lane;
    if (lane)
        DL_DELETE2(lane->jobs, job, lane_prev, lane_next);
    job->type->finish(job);
    pool->unfinished--;
    if (lane) {
        lane->busy = false;
        lane_advance(lane);
    }
    return 0;
}

int pool_new(sd_event *event, unsigned threads, unsigned threads_per_user, Pool **ret) {
    _cleanup_(pool_freep) Pool *pool = malloc(sizeof(*pool) + threads * sizeof(pthread_t));
    if (!pool)
        return -ENOMEM;

    *pool = (Pool){
        .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
        .threads_per_user = threads_per_user,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (pool->done_fd < 0)
        return negative_errno();

    int r = sd_event_add_io(event, &pool->source, pool->done_fd, EPOLLIN, on_done, pool);
    if (r >= 0)
        r = sd_event_add_defer(event, &pool->preparer, on_unprepared, pool);
    while (r >= 0 && pool->thread_count < threads) {
        r = -pthread_create(&pool->threads[pool->thread_count], NULL, run_jobs, pool);
        pool->thread_count += r >= 0;
    }
    if (r < 0)
        return r;

    *ret = TAKE_PTR(pool);
    return 0;
}

void pool_free(Pool *pool) {
    if (!pool)
        return;

    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->changed);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);

    sd_event_source_disable_unref(pool->source);
    sd_event_source_disable_unref(pool->preparer);
    closep(&pool->done_fd);
    free(pool);
}

bool pool_is_idle(const Pool *pool) {
    return pool->unfinished == 0;
}

void pool_submit(Pool *pool, uid_t user, Job *job, const JobType *type) {
    *job = (Job){.type = type, .user = user};
    pool->unfinished++;
    start(pool, job);
}

void lane_submit(Lane *lane, Job *job, const JobType *type) {
    *job = (Job){.type = type, .lane = lane, .user = lane->user};
    lane->pool->unfinished++;
    DL_APPEND2(lane->jobs, job, lane_prev, lane_next);
    lane_advance(lane);
}
