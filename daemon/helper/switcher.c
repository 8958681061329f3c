/* A switcher's life. Its main thread answers the daemon, and a second one the program. */
#include "daemon/helper/switcher/switcher.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/helper/operations.h"

/* After a review that has found nothing to switch off, it rests for so many times as long. */
enum { REST_FACTOR = 50 };

SERVE(use_switch_log, Nothing, Nothing) {
    const TrailAccess *trail = &context->trail;
    SwitchLog *log =
        mmap(NULL, sizeof(*log), PROT_READ | PROT_WRITE, MAP_SHARED, context->in.fd, 0);

    context->switcher = log == MAP_FAILED ? NULL : malloc(sizeof(SiteSwitcher));
    if (!context->switcher)
        return error_oom(error);

    *context->switcher = (SiteSwitcher){
        .area = trail->area,
        .area_fd = trail->fd,
        .memory_fd = -1,
        .control = (TrailControl *)trail->live,
        .board = switchboard_of(trail->live),
        .log = log,
        .tid = (uint32_t)gettid(),
    };
    return 0;
}

/*
 * The word becomes a robust futex of this thread's, so that the kernel clears it however we die.
 * The list that says so lies in our own memory, where the process cannot change it.
 */
static int take_charge(SiteSwitcher *switcher) {
    static struct robust_list_head head;
    static struct robust_list entry;

    entry.next = &head.list;
    head = (struct robust_list_head){
        {&entry}, (long)((uintptr_t)&switcher->board->switcher - (uintptr_t)&entry)};
    if (syscall(SYS_set_robust_list, &head, sizeof(head)) < 0)
        return negative_errno();

    switcher->board->switcher = switcher->tid;
    switcher->board->writing = switcher->board->impatient = 0;
    return 0;
}

static void *answer_program(void *context) {
    SiteSwitcher *switcher = context;
    uint64_t rest_until_ns = 0;

    for (;;) {
        uint32_t rung = switcher->board->doorbell;
        if (switcher->ending || !switcher_is_in_charge(switcher) ||
            modules_serve(switcher) == -ESRCH)
            return NULL;

        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (now_ns >= rest_until_ns) {
            uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

            int switched = budget_review(switcher);
            if (switched < 0)
                return NULL;
            cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
            rest_until_ns = switched > 0 ? 0 : now_ns + REST_FACTOR * cpu_ns;
        }

        bool rests = now_ns < rest_until_ns;
        struct timespec until = timespec_of(rest_until_ns);
        syscall(SYS_futex, &switcher->board->doorbell, FUTEX_WAIT_BITSET, rung,
                rests ? &until : NULL, NULL, rests ? DOORBELL_MODULES : FUTEX_BITSET_MATCH_ANY);
    }
}

SERVE(start_switching, uint32_t, Nothing) {
    SiteSwitcher *switcher = context->switcher;

    switcher->memory_fd = TAKE_FD(context->in.fd);
    switcher->overhead = *request;
    if (switcher->board->serving == switcher->area.session)
        budget_begin(switcher);

    int r = take_charge(switcher) ?: modules_serve(switcher);
    if (r == -EPERM)
        return error_set(error, r, "the kernel refuses writes to code through /proc/PID/mem");
    if (r >= 0)
        r = -pthread_create(&switcher->thread, NULL, answer_program, switcher);
    switcher->has_thread = r >= 0;
    return r < 0 ? error_set_errno(error, r, "a worker cannot serve them") : 0;
}

SERVE(end_switching, Nothing, Nothing) {
    _cleanup_free_ SiteSwitcher *switcher = TAKE_PTR(context->switcher);

    if (!switcher)
        return 0;
    if (switcher->has_thread) {
        switcher->ending = true;
        switcher->board->doorbell++;
        syscall(SYS_futex, &switcher->board->doorbell, FUTEX_WAKE, INT_MAX);
        pthread_join(switcher->thread, NULL);
    }
    modules_switch_all_off(switcher);
    atomic_compare_exchange_strong(&switcher->board->switcher, &switcher->tid, 0);
    closep(&switcher->memory_fd);
    return 0;
}

/* The session's lock is shared with this worker, and the next daemon must not wait for that. */
void switcher_outlive_daemon(Context *context) {
    SiteSwitcher *switcher = context->switcher;

    if (!switcher)
        return;
    switcher->control->header.state = switcher->board->serving = 0;
    fcntl(switcher->area_fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    serve_end_switching(context, NULL, NULL, NULL);
}
