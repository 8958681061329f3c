/* Without hooks: the perf events on each thread that feed the history worker. */
#include <utlist.h>

#include "daemon/history/domain.h"

#define LEAST_RECORDS_BYTES (256 * KIB)
#define MOST_RECORDS_BYTES (4 * MIB)
#define WAIT_STACKS_BYTES (512 * KIB)

struct ThreadFeed {
    History *history;
    Ring records, wait_stacks;
    HistoryThread thread; /* Zero until it has been handed over. */
    ThreadFeed *prev, *next;
};

static int try_clock(bool in_kernel, Error *error) {
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .exclude_kernel = !in_kernel};
    _cleanup_close_ int fd = perf_event_open_disabled(attr, 0, error);

    return MIN(fd, 0);
}

int history_probe_sampling(Error *error) {
    if (try_clock(true, error) >= 0)
        return 1;
    return try_clock(false, error);
}

int perf_events_check(History *history, Strings *notes, Error *error) {
    int r = history_probe_sampling(error);

    history->sees_kernel = r > 0;
    if (r == 0 && history->settings.flags & HISTORY_SAMPLES)
        strings_add(notes, USER_ONLY_LIMITS);
    return MIN(r, 0);
}

/* A sample holds user state alone, wherever it is taken: no IP field, and no kernel callchain. */
static struct perf_event_attr sample_attr(const History *history, uint64_t event, uint64_t period) {
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = event,
        .sample_period = period,
        .sample_type = history->needs.sample.sample_type,
        .sample_regs_user = history->needs.sample.register_mask,
        .sample_stack_user = history->needs.sample.stack_bytes,
        .exclude_kernel = !history->sees_kernel,
        .exclude_hv = true,
        .exclude_callchain_kernel = true,
    };
}

/* It holds a quarter of a second of samples, and wakes the worker when it is a quarter full. */
static int open_records(const History *history, const RingRequest *request, Ring *ret,
                        Error *error) {
    uint64_t period_ns = history->settings.sample_period_ns;
    uint64_t wanted =
        (uint64_t)history->needs.sample.frequency * (history->needs.sample.stack_bytes + KIB) / 4;
    uint64_t size = ring_round_size(MIN(MAX(wanted, LEAST_RECORDS_BYTES), MOST_RECORDS_BYTES));
    struct perf_event_attr attr =
        sample_attr(history, period_ns ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_DUMMY, period_ns);

    attr.context_switch = attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = true;
    attr.wakeup_watermark = (uint32_t)size / 4;
    return ring_open(RING_DRAINED, attr, size, request, ret, error);
}

int thread_feed_open(History *history, const RingRequest *request, ThreadFeed **ret, Error *error) {
    ThreadFeed *feed = *ret = calloc(1, sizeof(*feed));
    if (!feed)
        return error_oom(error);

    feed->history = history;
    int r = open_records(history, request, &feed->records, error);

    /* A context switch always happens in the kernel. */
    if (r < 0 || !history->sees_kernel)
        return r;
    return ring_open(RING_OVERWRITE, sample_attr(history, PERF_COUNT_SW_CONTEXT_SWITCHES, 1),
                     WAIT_STACKS_BYTES, request, &feed->wait_stacks, error);
}

int thread_feed_last_fd(const ThreadFeed *feed) {
    return MAX(feed->records.fd, feed->wait_stacks.fd);
}

void thread_feed_enable(const ThreadFeed *feed) {
    ring_enable(&feed->wait_stacks);
    ring_enable(&feed->records);
}

static int send_rings(const ThreadFeed *feed, Error *error) {
    const Ring *rings[] = {&feed->records, &feed->wait_stacks};
    int r = 0;

    for (uint32_t i = 0; r >= 0 && i < ELEMENTSOF(rings) && ring_is_open(rings[i]); i++)
        r = call_add_history_ring(
            feed->history->domain->worker,
            &(RingHandover){feed->history->settings.session, i, rings[i]->size, feed->thread},
            (Attachment){rings[i]->fd}, NULL, NULL, error);
    return r;
}

/* What a thread did before this is lost with the last worker, and its first event will say so. */
int thread_feeds_hand_over_again(const History *history, Error *error) {
    const ThreadFeed *feed;

    DL_FOREACH(history->feeds, feed)
        if (send_rings(feed, error) < 0 && worker_is_lost(history->domain->worker))
            return -EPIPE;
    return 0;
}

/* If the worker is lost, the next one gets the rings. */
void thread_feed_hand_over(ThreadFeed *feed, const HistoryThread *thread) {
    History *history = feed->history;
    Error error;
    DOMAIN_CALL_SCOPE(history->domain);

    feed->thread = *thread;
    if (history_ensure_known(history, &error) < 0 || send_rings(feed, &error) < 0)
        log_about(&history->tracee->subject, LOG_WARNING, "thread %d has no history: %s",
                  thread->tid, error.text);
    DL_APPEND(history->feeds, feed);
}

static void take_back(ThreadFeed *feed) {
    History *history = feed->history;
    Error ignored;
    DOMAIN_CALL_SCOPE(history->domain);

    DL_DELETE(history->feeds, feed);
    if (history->domain->worker && !worker_is_lost(history->domain->worker))
        call_remove_history_rings(history->domain->worker,
                                  &(ThreadOfSession){history->settings.session, feed->thread.tid},
                                  NO_ATTACHMENT, NULL, NULL, &ignored);
}

void thread_feed_close(ThreadFeed *feed) {
    if (!feed)
        return;
    if (feed->thread.tid)
        take_back(feed);
    ring_close(&feed->records);
    ring_close(&feed->wait_stacks);
    free(feed);
}
