#include "daemon/session/sideband.h"

#include <poll.h>

#include "common/text.h"
#include "daemon/session/follow.h"
#include "daemon/session/inspect.h"
#include "proto/perf-record.h"

#define TOO_MUCH_CODE "code was mapped faster than the daemon could follow"

enum {
    MAPPINGS_WORTH_A_JOB = 1024,
    MAX_WAITING = 65536, /* Mappings or births, while the lanes are behind. */
};

static void note_loss(Session *session, pid_t tid, uint64_t from_ns, const char *cause) {
    ManifestGap *last = session->gaps.count ? &session->gaps.items[session->gaps.count - 1] : NULL;
    uint64_t now = clock_ns(RECORDING_CLOCK);

    if (last && last->kind == GAP_SIDEBAND_LOST && last->tid == tid &&
        from_ns <= last->to_ns + NS_PER_S)
        last->to_ns = now;
    else
        session_add_gap(session,
                        (ManifestGap){GAP_SIDEBAND_LOST, tid, from_ns, now, (char *)cause});
    follow_soon(session);
    inspect_soon(session, from_ns);
}

static void add_mapping(Session *session, pid_t tid, Mapping mapping, const char *path) {
    CodeNews *news = &session->inspector.news;

    news->memory.account = session->tracee.employer.account;
    news->memory.resource = RESOURCE_SNAPSHOT_MEMORY;
    if (news->mappings.count == MAX_WAITING || ARRAY_RESERVE(&news->mappings, 1) < 0 ||
        !mappings_charge(&news->memory, news->bytes + sizeof(mapping) + strlen(path)) ||
        text_assign(&mapping.path, path) < 0) {
        note_loss(session, tid, mapping.since_ns, TOO_MUCH_CODE);
        return;
    }

    news->mappings.items[news->mappings.count++] = mapping;
    news->bytes += sizeof(mapping) + strlen(path);
    if (mapping.inode != 0)
        NOTIFY(session->sessions, new_code, session);
    if (mapping.inode != 0 || news->mappings.count >= MAPPINGS_WORTH_A_JOB)
        inspect_soon(session, 0);
}

static void note_name(Session *session, pid_t tid, const char *name, bool execs, uint64_t time_ns) {
    if (tid == session->tracee.target.pid && (*name || !execs))
        snprintf(session->process_name.text, sizeof(session->process_name.text), "%s", name);
    if (execs) {
        session->exec_ns = time_ns;
        NOTIFY(session->sessions, exec, session);
        inspect_soon(session, 0);
    } else {
        NOTIFY(session->sessions, thread, session);
    }
}

static void on_mmap(Session *session, const PerfRecord *record) {
    PerfOrigin origin;
    PerfMmap mmap;

    if (perf_record_mmap(record, &mmap) >= 0 && perf_record_origin(record, &origin) >= 0 &&
        mmap.executable && !streq(mmap.path, "[vsyscall]"))
        add_mapping(session, mmap.tid,
                    (Mapping){mmap.start, mmap.start + mmap.size, mmap.inode ? mmap.offset : 0,
                              mmap.device, mmap.inode, mmap.generation, .shared = mmap.shared,
                              .since_ns = origin.time},
                    mmap.path);
}

static void on_news(Session *session, const HookNews *news) {
    switch ((NewsKind)news->head.kind) {
    case NEWS_EXEC:
    case NEWS_NAME:
        note_name(session, news->head.tid, news->name, news->head.kind == NEWS_EXEC, news->time_ns);
        break;
    case NEWS_FORK:
        NOTIFY(session->sessions, fork, session);
        break;
    case NEWS_BIRTH:
        break;
    case NEWS_MAIN_THREAD_END:
        NOTIFY(session->sessions, main_thread_end, session, news->time_ns);
        break;
    case NEWS_LAST_THREAD_END:
        session->last_thread_end_ns = news->time_ns;
        break;
    }
}

static void take_news(void *context) {
    Session *session = context;
    _cleanup_(history_news_clear) HistoryNews news = history_take_news(session->tracee.history);
    Cursor mappings = cursor_over(buffer_bytes(&news.mappings));

    ARRAY_FOREACH(each, &news.tasks)
        on_news(session, each);
    for (PerfRecord record; perf_record_next(&mappings, &record) > 0;)
        on_mmap(session, &record);
    if (news.silent.count > 0)
        inspect_silent_threads(session, &news.silent);
    ARRAY_FOREACH(stall, &news.stalls)
        NOTIFY(session->sessions, stall, session, stall);
    if (news.lost_from_ns) {
        note_loss(session, 0, news.lost_from_ns, TOO_MUCH_CODE);
        NOTIFY(session->sessions, thread, session);
        NOTIFY(session->sessions, new_code, session);
    }
    if (news.unseen_from_ns)
        inspect_soon(session, news.unseen_from_ns);
}

void sideband_listen(Session *session) {
    history_listen(session->tracee.history, take_news, session);
}

static void end_thread(Thread *thread, uint64_t time_ns) {
    thread->end_ns = thread->end_ns ?: MAX(time_ns, thread->start_ns);
    follow_soon(thread->session);
    if (thread->tid == thread->session->tracee.target.pid)
        NOTIFY(thread->session->sessions, main_thread_end, thread->session, thread->end_ns);
}

static void on_comm(Thread *thread, const PerfRecord *record, uint64_t time_ns) {
    Session *session = thread->session;
    TaskName name;
    PerfComm comm;

    if (perf_record_comm(record, &comm) < 0)
        return;

    snprintf(name.text, sizeof(name.text), "%s", comm.name);
    ARRAY_FOREACH(named, &session->threads.open)
        if ((*named)->tid == comm.tid && !(*named)->end_ns)
            (*named)->name = name;

    /* A thread that execs takes over the main thread's id, and is recorded anew under that. */
    if (comm.exec && comm.tid != thread->tid)
        end_thread(thread, time_ns);
    note_name(session, comm.tid, comm.name, comm.exec, time_ns);
}

static void note_attached(const Thread *thread, uint64_t until_ns) {
    Session *session = thread->session;

    if (thread->tid != session->tracee.target.pid)
        return;
    session->attached_from_ns = thread->start_ns;
    session->attached_to_ns = until_ns;
}

static void on_task(Thread *thread, const PerfRecord *record) {
    Session *session = thread->session;
    PerfTask task;

    if (perf_record_task(record, &task) < 0)
        return;
    if (task.pid != session->tracee.target.pid) {
        NOTIFY(session->sessions, fork, session);
        return;
    }
    if (record->type == PERF_RECORD_EXIT) {
        note_attached(thread, task.time);
        end_thread(thread, task.time);
        return;
    }
    if (session->threads.births.count < MAX_WAITING)
        (void)ARRAY_PUSH(&session->threads.births, (Birth){task.tid, task.time});
    follow_soon(session);
}

/* Drops the older half once the log is past its size. Decoding does not depend on it. */
static void trim_log(Session *session) {
    Cursor cursor = cursor_over(buffer_bytes(&session->sideband));
    PerfRecord record;

    if (cursor.left <= 2 * session->tracee.sideband_bytes)
        return;
    while (cursor.left > session->tracee.sideband_bytes && perf_record_next(&cursor, &record) > 0)
        continue;
    ARRAY_REMOVE(&session->sideband, 0, session->sideband.count - cursor.left);
}

static void drain(Thread *thread) {
    static const char overflow[] = "the sideband ring overflowed; give a larger --sideband-buffer";
    Buffer *log = &thread->session->sideband;
    size_t known = log->count;
    bool was_full;

    if (ring_drain(&thread->sideband, log, &was_full) < 0 || log->count == known)
        return;

    Cursor cursor = cursor_over((Bytes){log->items + known, log->count - known});
    PerfOrigin origin = {.time = thread->start_ns};
    for (PerfRecord record; perf_record_next(&cursor, &record) > 0;) {
        perf_record_origin(&record, &origin);
        if (record.type == PERF_RECORD_MMAP2)
            on_mmap(thread->session, &record);
        else if (record.type == PERF_RECORD_COMM)
            on_comm(thread, &record, origin.time);
        else if (record.type == PERF_RECORD_FORK || record.type == PERF_RECORD_EXIT)
            on_task(thread, &record);
        else if (record.type == PERF_RECORD_LOST)
            note_loss(thread->session, thread->tid, origin.time, overflow);
    }

    /* The kernel tells of a loss only with the next record, which may never come. */
    if (was_full)
        note_loss(thread->session, thread->tid, origin.time, overflow);
    trim_log(thread->session);
}

/* Nothing more can come after a hang-up, which would otherwise be reported for ever. */
static int on_sideband(sd_event_source *source, _unused_ int fd, uint32_t events, void *context) {
    Thread *thread = context;

    drain(thread);
    if (!(events & EPOLLHUP))
        return 0;
    end_thread(thread, clock_ns(RECORDING_CLOCK));
    return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

int sideband_watch(Thread *thread) {
    int r = sd_event_add_io(thread->session->sessions->event, &thread->source, thread->sideband.fd,
                            EPOLLIN, on_sideband, thread);

    /* A perf event reports input once, and epoll has just used that up. */
    drain(thread);
    return r;
}

void sideband_unwatch(Thread *thread) {
    thread->source = sd_event_source_disable_unref(thread->source);
}

void sideband_drain_all(Session *session) {
    take_news(session);
    ARRAY_FOREACH(thread, &session->threads.open)
        drain(*thread);
}

static void check_attached(Thread *thread) {
    struct pollfd ring = {thread->sideband.fd, POLLIN};
    uint64_t now = clock_ns(RECORDING_CLOCK);

    if (poll(&ring, 1, 0) >= 0 && !(ring.revents & POLLHUP))
        note_attached(thread, now);
    drain(thread); /* poll() has used up the report of any input. */
}

bool sideband_was_attached(Session *session, uint64_t time_ns) {
    if (!session->tracee.has_thread_rings)
        return !history_was_hidden(session->tracee.history, time_ns);
    if (time_ns > session->attached_to_ns)
        ARRAY_FOREACH(thread, &session->threads.open)
            if ((*thread)->tid == session->tracee.target.pid)
                check_attached(*thread);
    return time_ns >= session->attached_from_ns && time_ns <= session->attached_to_ns;
}
