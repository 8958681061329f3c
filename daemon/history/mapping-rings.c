/*
 * No tracepoint tells of new code, so a perf event on each CPU reports that of the whole host. The
 * loop picks out what belongs to hooked sessions. Anyone can make these rings overflow, so that
 * must cost the others only a fresh look at /proc.
 */
#include <bpf/libbpf.h>

#include "daemon/history/domain.h"
#include "proto/perf-record.h"

#define RING_BYTES (256 * KIB)

/* After a batch. A host that starts many programs wakes the loop no more often than this. */
enum { PAUSE_US = 10000 };

History *mapping_rings_find_member(const MappingRings *mappings, uint64_t key) {
    History *history;

    HASH_FIND(by_pid, mappings->by_pid, &key, sizeof(key), history);
    return history;
}

/* An earlier session with this key has lost its process, or its owner has lost the right to it. */
int mapping_rings_add_member(History *history) {
    MappingRings *mappings = &history->domain->histories->mappings;

    history->pid_key = hook_key(history->hooked->pid, hook_seat(history->hooked));
    history->mappings_checked_ns = history->settings.start_ns;

    History *earlier = mapping_rings_find_member(mappings, history->pid_key);
    if (earlier)
        mapping_rings_remove_member(earlier);
    HASH_ADD(by_pid, mappings->by_pid, pid_key, sizeof(history->pid_key), history);
    return history->by_pid.tbl ? 0 : -ENOMEM;
}

void mapping_rings_remove_member(History *history) {
    MappingRings *mappings = &history->domain->histories->mappings;

    if (mapping_rings_find_member(mappings, history->pid_key) == history)
        HASH_DELETE(by_pid, mappings->by_pid, history);
}

/* Whether the hooks have found the owner's right, or the lack of it, at this time or since. */
static bool is_judged(const volatile HookProcess *process, uint64_t monotonic_ns) {
    uint64_t exec_ns = process->exec_ns;

    if (exec_ns && monotonic_ns >= exec_ns)
        return false;
    return process->uid == 0 || process->awaits_exec || monotonic_ns < process->started_ns ||
           monotonic_ns <= process->seen_ns || hook_was_hidden(process, monotonic_ns);
}

static bool is_undecided(const volatile HookProcess *process, uint64_t monotonic_ns) {
    return process->session && !process->ended_ns && !is_judged(process, monotonic_ns);
}

/* At other times, the pid was another process's, or its owner had no right to it. */
static bool was_recorded(const volatile HookProcess *process, uint64_t monotonic_ns) {
    return process->session && !process->awaits_exec && monotonic_ns >= process->started_ns &&
           (!process->ended_ns || monotonic_ns < process->ended_ns) &&
           is_judged(process, monotonic_ns) && !hook_was_hidden(process, monotonic_ns);
}

/* A record ends with its time. */
static void pass_on(History *history, const PerfRecord *record, const PerfMmap *mmap,
                    uint64_t time_ns, bool ring_was_full) {
    Buffer *queue = &history->news.mappings;

    if (!history->domain->key.nursery)
        news_notify_worker(
            history,
            &(HistoryNotice){.kind = mmap->inode ? NOTICE_FILE_CODE : NOTICE_ANONYMOUS_CODE,
                             .mapping = {mmap->start, mmap->start + mmap->size, 0, time_ns}});
    if (!history->wants_news)
        return;

    bool fits = queue->count < MAX_QUEUED_BYTES &&
                buffer_append(queue, record->whole.data, record->whole.size) >= 0;
    if (fits)
        memcpy(queue->items + queue->count - sizeof(time_ns), &time_ns, sizeof(time_ns));
    if (!fits || ring_was_full)
        news_note_loss(history, time_ns);
    news_mark_ready(history);
}

static void take_records(MappingRings *mappings, Bytes records, bool ring_was_full) {
    Cursor cursor = cursor_over(records);
    ClockReading now = clock_read_all();

    for (PerfRecord record; perf_record_next(&cursor, &record) > 0;) {
        PerfOrigin origin;
        PerfMmap mmap;

        if (ring_was_full || record.type == PERF_RECORD_LOST)
            mappings->lost_ns = now.ns;
        if (record.type != PERF_RECORD_MMAP2 || perf_record_mmap(&record, &mmap) < 0 ||
            perf_record_origin(&record, &origin) < 0)
            continue;

        History *members[SEATS];
        bool must_wait = false;
        for (uint32_t seat = 0; seat < SEATS; seat++) {
            members[seat] = mapping_rings_find_member(mappings, hook_key(mmap.pid, seat));
            must_wait |= members[seat] && is_undecided(members[seat]->hooked, origin.time);
        }
        if (must_wait && mappings->undecided.count >= MAX_QUEUED_BYTES)
            mappings->lost_ns = now.ns;
        else if (must_wait)
            buffer_append(&mappings->undecided, record.whole.data, record.whole.size);
        for (uint32_t seat = 0; !must_wait && seat < SEATS; seat++)
            if (members[seat] && was_recorded(members[seat]->hooked, origin.time))
                pass_on(members[seat], &record, &mmap, origin.time + now.ns - now.monotonic_ns,
                        ring_was_full);
    }
}

bool mapping_rings_drain(Histories *histories) {
    _cleanup_(array_clear) Buffer records = TAKE_STRUCT(histories->mappings.undecided);
    bool found = records.count > 0;

    take_records(&histories->mappings, buffer_bytes(&records), false);
    ARRAY_FOREACH(ring, &histories->mappings.rings) {
        bool was_full;

        records.count = 0;
        if (ring_drain(ring, &records, &was_full) < 0 || records.count == 0)
            continue;

        /* A process is born before it maps anything, but that news comes by another ring. */
        nurseries_drain_news(histories);
        take_records(&histories->mappings, buffer_bytes(&records), was_full);
        found = true;
    }
    return found;
}

void mapping_rings_check_whole(History *history) {
    uint64_t checked_ns = TAKE(history->mappings_checked_ns, clock_ns(RECORDING_CLOCK));

    if (history->hooked && history->wants_news &&
        history->domain->histories->mappings.lost_ns > checked_ns)
        news_ask_for_code(history, checked_ns);
}

/* A perf event reports input only once, which listening again uses up. So that comes first. */
static int drain_and_pause(Histories *histories) {
    MappingRings *mappings = &histories->mappings;
    LOCK_SCOPE(&histories->news_lock);

    sd_event_source_set_enabled(mappings->input, SD_EVENT_ON);
    if (!mapping_rings_drain(histories))
        return 0;

    sd_event_source_set_enabled(mappings->input, SD_EVENT_OFF);
    sd_event_source_set_time_relative(mappings->pause, PAUSE_US);
    return sd_event_source_set_enabled(mappings->pause, SD_EVENT_ONESHOT);
}

static int on_input(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                    void *histories) {
    return drain_and_pause(histories);
}

static int on_pause_end(_unused_ sd_event_source *source, _unused_ uint64_t now, void *histories) {
    return drain_and_pause(histories);
}

int mapping_rings_init(Histories *histories, sd_event *event) {
    MappingRings *mappings = &histories->mappings;

    mappings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int r =
        sd_event_add_io(event, &mappings->input, mappings->epoll_fd, EPOLLIN, on_input, histories);
    return r
               ?: sd_event_add_time(event, &mappings->pause, CLOCK_MONOTONIC, UINT64_MAX, 1,
                                    on_pause_end, histories);
}

void mapping_rings_clear(MappingRings *mappings) {
    sd_event_source_disable_unref(mappings->input);
    sd_event_source_disable_unref(mappings->pause);
    closep(&mappings->epoll_fd);
    array_clear(&mappings->undecided);
}

static int add_ring(Histories *histories, int cpu) {
    const struct perf_event_attr attr = {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY,
                                         .mmap = true, .mmap2 = true};
    MappingRings *mappings = &histories->mappings;
    _cleanup_(ring_close) Ring ring = {0};

    int r = ring_open_on_cpu(attr, RING_BYTES, cpu, &ring);
    if (r < 0)
        return r == -ENODEV ? 0 : r; /* An offline CPU. */
    if (epoll_ctl(mappings->epoll_fd, EPOLL_CTL_ADD, ring.fd, &(struct epoll_event){EPOLLIN}) < 0)
        return negative_errno();

    LOCK_SCOPE(&histories->news_lock);
    if (ARRAY_RESERVE(&mappings->rings, 1) < 0)
        return -ENOMEM;
    mappings->rings.items[mappings->rings.count++] = TAKE_STRUCT(ring);
    return 0;
}

int mapping_rings_start(Histories *histories, Error *error) {
    int r = 0;

    for (int cpu = 0; r >= 0 && cpu < libbpf_num_possible_cpus(); cpu++)
        r = add_ring(histories, cpu);
    if (r >= 0)
        return 0;

    mapping_rings_stop(histories);
    error_format(error, r, "the kernel refuses a perf event on each CPU");
    return -EOPNOTSUPP;
}

void mapping_rings_stop(Histories *histories) {
    pthread_mutex_lock(&histories->news_lock);
    typeof(histories->mappings.rings) rings = TAKE_STRUCT(histories->mappings.rings);
    pthread_mutex_unlock(&histories->news_lock);

    ARRAY_CLEAR_WITH(&rings, ring_close);
}
