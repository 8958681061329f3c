#include "daemon/helper/history/worker.h"

#include <bpf/libbpf.h>
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "daemon/helper/history/perf-feed.h"

/* Just over the spacing of the hooks' wake-ups, so that no event falls between the two. */
#define CALM_TICK_NS (1100 * NS_PER_MS)

/* For --on-stall, and for runtimes, whose names can be read only while their process lives. */
#define WATCHING_TICK_NS (200 * NS_PER_MS)

/* The tags in `epoll_fd`. */
enum { FROM_RING, FROM_REQUESTS, FROM_NOTICES };

static int watch(const HistoryWorker *worker, int fd, uint32_t events, uint32_t tag) {
    struct epoll_event event = {events, {.u32 = tag}};

    return epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? negative_errno() : 0;
}

static int read_clocks(HistoryWorker *worker) {
    ClockReading now = clock_read_all();

    return clock_bridge_add(&worker->clock, (ClockPair){now.monotonic_ns, now.ns});
}

/* It lasts as long as the process, and so is never freed. */
int history_worker_new(int request_fd, int notice_fd, HistoryWorker **ret) {
    HistoryWorker *worker = *ret = malloc(sizeof(*worker));
    if (!worker)
        return -ENOMEM;

    *worker = (HistoryWorker){.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                              notice_fd,
                              -1,
                              .shared_bytes = HISTORY_WORKER_BYTES};
    return watch(worker, request_fd, EPOLLIN, FROM_REQUESTS)
               ?: watch(worker, notice_fd, EPOLLIN, FROM_NOTICES)
               ?: symbol_pool_new(&worker->binaries.symbols) ?: read_clocks(worker);
}

/* Stops after a ringful, so that a flood cannot keep the daemon's requests waiting. */
static int on_record(void *context, void *data, size_t size) {
    HistoryWorker *worker = context;

    hook_feed_take(&worker->assemblies, worker->processes, (Bytes){data, size});
    worker->drained_bytes += size;
    return worker->drained_bytes < worker->ring_bytes ? 0 : -EAGAIN;
}

/* Edge-triggered, or every record would wake the worker, whatever the hooks ask. */
void history_worker_watch(const HistoryWorker *worker, int fd) {
    watch(worker, fd, EPOLLIN | EPOLLET, FROM_RING);
}

int history_worker_use_ring(HistoryWorker *worker, int fd, size_t size) {
    worker->ring = ring_buffer__new(fd, on_record, worker, NULL);
    if (!worker->ring) {
        closep(&fd);
        return negative_errno();
    }
    worker->ring_bytes = size;
    worker->shared_bytes += size;
    history_worker_watch(worker, fd);
    return 0;
}

int history_worker_add(HistoryWorker *worker, const HistorySettings *settings) {
    ProcessHistory *process = process_new(settings, &worker->binaries, &worker->clock);

    if (process)
        HASH_ADD(hh, worker->processes, key, sizeof(process->key), process);
    if (!process || !HASH_WAS_ADDED(process)) {
        process_free(process);
        return -ENOMEM;
    }
    worker->perf_fed += !settings->hooked;
    return read_clocks(worker);
}

void history_worker_add_past(HistoryWorker *worker, ProcessHistory *process, Bytes records) {
    _cleanup_(array_clear) Buffer later = TAKE_STRUCT(process->held_back);
    _cleanup_(assemblies_clear) Assemblies assemblies = {0};
    Cursor lists[] = {cursor_over(records), cursor_over(buffer_bytes(&later))};

    process->settings.awaits_past = false;
    process->adopted_ns = clock_ns(RECORDING_CLOCK);
    read_clocks(worker);
    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (Bytes record; (record = hook_records_next(&lists[i])).size > 0;)
            hook_feed_take(&assemblies, worker->processes, record);
    worker->has_work_left = true;
}

void history_worker_remove(HistoryWorker *worker, ProcessHistory *process) {
    HASH_DEL(worker->processes, process);
    worker->perf_fed -= !process->settings.hooked;
    worker->watched -= process->stall_ns != 0;
    perf_feed_clear(process);
    process_free(process);
}

static void set_watch(HistoryWorker *worker, ProcessHistory *process, uint64_t stall_ns) {
    worker->watched = worker->watched - (process->stall_ns != 0) + (stall_ns != 0);
    worker->has_work_left = true;
    process_watch(process, stall_ns);
}

static void take_notices(HistoryWorker *worker) {
    HistoryNotice notice;

    while (recv(worker->notice_fd, &notice, sizeof(notice), MSG_DONTWAIT) > 0) {
        ProcessHistory *process = HASH_GET(worker->processes, key, &(uint64_t){notice.session});

        if (process && notice.kind == NOTICE_ALLOWANCE)
            process->allowance_bytes = notice.amount;
        else if (process && notice.kind == NOTICE_STALL_LENGTH)
            set_watch(worker, process, notice.amount);
        else if (process)
            process_take_code(process, notice.mapping, notice.kind == NOTICE_FILE_CODE);
    }
}

void history_worker_catch_up(HistoryWorker *worker, ProcessHistory *process) {
    read_clocks(worker);
    take_notices(worker);
    worker->drained_bytes = 0;
    if (worker->ring)
        ring_buffer__consume(worker->ring);
    if (worker->drained_bytes > 0)
        worker->fed_ns = clock_ns(CLOCK_MONOTONIC);
    worker->has_work_left |= clock_ns(CLOCK_MONOTONIC) < worker->fed_ns + CALM_TICK_NS;
    if (process) {
        perf_feed_drain(process);
        process_release_held(process, false);
    }
}

/* What is left of --memory after its share of the worker, and a margin for the heap's gaps. */
static size_t budget_of(const HistoryWorker *worker, const ProcessHistory *process) {
    uint64_t memory = process->settings.memory_bytes;
    uint64_t share = worker->shared_bytes / HASH_COUNT(worker->processes);

    return MIN(MAX(memory - MIN(memory, share), memory / 4) / 3 * 2, process->allowance_bytes);
}

static bool send_usage(const HistoryWorker *worker, ProcessHistory *process, HistoryUsage usage) {
    usage.session = process->settings.session;
    usage.lacks_code = TAKE(process->lacks_code, false);
    usage.own_bytes = process->own_bytes;
    usage.shared_bytes = worker->shared_bytes;
    usage.whole_from_ns = process->whole_from_ns;
    usage.lost_events = process->lost_events;
    return write(worker->usage_fd, &usage, sizeof(usage)) > 0;
}

void history_worker_tidy(HistoryWorker *worker, ProcessHistory *process, uint64_t now_ns) {
    process_trim(process, now_ns, budget_of(worker, process));
    process->is_active = !send_usage(worker, process, (HistoryUsage){0});
    process->reported_ns = now_ns;
}

/* One message names only so many silent threads. What the pipe does not take is tried again. */
static void watch_for_stalls(HistoryWorker *worker, ProcessHistory *process) {
    enum { MAX_MESSAGES = 32 };
    HistoryUsage *usage = &process->unsent;

    for (int sent = 0; sent < MAX_MESSAGES; sent++) {
        if (!usage->stall.tid && !usage->silent[0])
            worker->has_work_left |= process_watch_round(process, clock_ns(RECORDING_CLOCK), usage);
        if (!usage->stall.tid && !usage->silent[0])
            return;
        if (usage->stall.tid)
            processes_find_wakers(worker->processes, process->settings.pid, &usage->stall);

        worker->has_work_left = true;
        if (!send_usage(worker, process, *usage))
            return;
        *usage = (HistoryUsage){0};
    }
}

/* The heap beyond the histories: tables for unwinding, and stacks that wait for their code. */
static void count_shared(HistoryWorker *worker) {
    struct mallinfo2 heap = mallinfo2();
    size_t bytes = heap.uordblks + heap.hblkhd;

    for (const ProcessHistory *process = worker->processes; process; process = process->hh.next)
        bytes -= MIN(bytes, process->own_bytes);
    worker->shared_bytes = HISTORY_WORKER_BYTES + worker->ring_bytes + bytes;
    if (heap.fordblks > heap.uordblks / 4 + MIB)
        malloc_trim(0);
}

static void do_round(HistoryWorker *worker) {
    uint64_t now_ns = clock_ns(RECORDING_CLOCK);

    worker->has_work_left = worker->has_runtimes = false;
    history_worker_catch_up(worker, NULL);
    if (now_ns >= worker->counted_ns + NS_PER_S) {
        worker->counted_ns = now_ns;
        count_shared(worker);
    }
    for (ProcessHistory *process = worker->processes; process; process = process->hh.next) {
        worker->has_runtimes |= process->runtime.running != NULL;
        perf_feed_drain(process);
        if (process->held.count > 0 || process->code_is_changing)
            process_release_held(process, false);
        if (process->stall_ns)
            watch_for_stalls(worker, process);
        if (!process->is_active && process->held.count == 0)
            continue;

        if (now_ns >= process->reported_ns + NS_PER_S ||
            process->own_bytes > budget_of(worker, process))
            history_worker_tidy(worker, process, clock_ns(RECORDING_CLOCK));
        worker->has_work_left |= process->is_active || process->held.count > 0;
    }
}

/* A stream of requests does not keep the rings waiting, as the time of the next round is fixed. */
void history_worker_run(HistoryWorker *worker) {
    for (bool has_request = false; !has_request;) {
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t due_ns =
            worker->round_ns + (worker->perf_fed                          ? PERF_FEED_TICK_NS
                                : worker->watched || worker->has_runtimes ? WATCHING_TICK_NS
                                                                          : CALM_TICK_NS);
        bool is_timed = worker->perf_fed || worker->has_work_left, woken = false;
        struct epoll_event events[8];

        int n = epoll_wait(
            worker->epoll_fd, events, ELEMENTSOF(events),
            is_timed ? (int)((due_ns - MIN(due_ns, now_ns) + NS_PER_MS - 1) / NS_PER_MS) : -1);
        for (int i = 0; i < n; i++) {
            has_request |= events[i].data.u32 == FROM_REQUESTS;
            woken |= events[i].data.u32 == FROM_RING;
            if (events[i].data.u32 == FROM_NOTICES)
                take_notices(worker);
        }

        now_ns = clock_ns(CLOCK_MONOTONIC);
        if (woken || (is_timed && now_ns >= due_ns)) {
            worker->round_ns = now_ns;
            do_round(worker);
            worker->has_work_left |= woken;
        }
    }
}
