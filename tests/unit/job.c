#include "daemon/job/job.h"

#include <semaphore.h>

#include "common/clock.h"
#include "tests/support/support.h"

SUITE(job);

enum { ALICE = 1001, BOB, CAROL };

static sd_event *event;
static Jobs *jobs;
static sem_t started, gate;
static const char *steps = "";

static void stop(_unused_ void *unused) {
    jobs_free(jobs);
    sd_event_unref(event);
}

static void start(void) {
    sem_init(&started, 0, 0);
    sem_init(&gate, 0, 0);
    cr_assert_geq(sd_event_new(&event), 0);
    cr_assert_eq(jobs_new(event, NS_PER_S, &jobs), 0);
    at_teardown(stop, &jobs);
}

static void finish_all(void) {
    while (!jobs_are_idle(jobs))
        cr_assert_geq(sd_event_run(event, UINT64_MAX), 0);
}

typedef struct Task {
    const char *name;
    bool hangs;
} Task;

static void task_prepare(void *state) {
    steps = format("%s(%s", steps, ((Task *)state)->name);
}

static int task_run(void *state, Error *error) {
    const Task *task = state;

    if (task->hangs) {
        sem_post(&started);
        sem_wait(&gate);
    }
    return error_set(error, -EIO, "%s", task->name);
}

static void task_finish(_unused_ void *state, int result, const Error *error) {
    cr_assert_eq(result, -EIO);
    steps = format("%s%s)", steps, error->text);
}

static const JobType task_type = {sizeof(Task), .run = task_run, task_finish};

static void hang(PoolKind pool, uid_t user) {
    job_submit(jobs, pool, user, &task_type, &(Task){"", true});
    sem_wait(&started);
}

static void run_one(PoolKind pool, uid_t user, const char *name) {
    job_submit(jobs, pool, user, &task_type, &(Task){name});
    while (!strstr(steps, name))
        cr_assert_geq(sd_event_run(event, UINT64_MAX), 0);
}

static void let_go(unsigned count) {
    while (count-- > 0)
        sem_post(&gate);
    finish_all();
}

Test(job, a_lane_prepares_each_only_once_the_last_has_finished) {
    static const JobType type = {sizeof(Task), task_prepare, task_run, task_finish};

    start();
    Lane lane = {jobs, POOL_FILES, ALICE};
    lane_submit(&lane, &type, &(Task){"a"});
    lane_submit(&lane, &type, &(Task){"b"});
    lane_submit(&lane, &type, &(Task){"c"});
    cr_assert_str_eq(steps, "");
    finish_all();
    cr_assert_str_eq(steps, "(aa)(bb)(cc)");
}

Test(job, a_user_at_their_share_holds_up_nobody_else) {
    start();
    hang(POOL_PROBES, ALICE);
    job_submit(jobs, POOL_PROBES, ALICE, &task_type, &(Task){"alice"});
    run_one(POOL_PROBES, BOB, "bob");
    run_one(POOL_FILES, ALICE, "elsewhere");
    cr_assert_str_eq(steps, "bob)elsewhere)");
    let_go(1);
    assert_contains(steps, "alice");
}

Test(job, root_has_a_thread_when_users_hold_all_theirs) {
    start();
    for (unsigned i = 0; i < 4; i++)
        hang(POOL_COMMANDS, i % 2 ? ALICE : BOB);
    job_submit(jobs, POOL_COMMANDS, CAROL, &task_type, &(Task){"carol"});
    run_one(POOL_COMMANDS, 0, "root");
    cr_assert_str_eq(steps, "root)");
    let_go(4);
    assert_contains(steps, "carol");
}

static char released[3];

static void release(void *letter) {
    released[strlen(released)] = *(const char *)letter;
}

static int deferring_run(_unused_ void *state, _unused_ Error *error) {
    uint64_t left_ns = TAKE(job_deadline()->left_ns, 0);

    memset(released, 0, sizeof(released));
    return job_defer(release, "a") ?: job_defer(release, "b") ?: left_ns == NS_PER_S;
}

static void deferring_finish(_unused_ void *state, int result, _unused_ const Error *error) {
    steps = format("%s%d%s ", steps, result, released);
}

Test(job, each_has_a_fresh_deadline_and_gives_back_what_it_took_before_it_finishes) {
    static const JobType type = {.run = deferring_run, deferring_finish};

    start();
    Lane lane = {jobs, POOL_FILES, ALICE};
    lane_submit(&lane, &type, NULL);
    lane_submit(&lane, &type, NULL);
    finish_all();
    cr_assert_str_eq(steps, "1ba 1ba ");
}
