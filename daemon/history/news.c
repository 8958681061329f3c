/* What reaches the loop unasked: the hooks' news of processes, and each worker's usage or death. */
#include <bpf/libbpf.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <utlist.h>

#include "daemon/history/domain.h"

/* So much is handled at a time, and the loop then sees to others. */
enum { BATCH_RECORDS = 4096, BATCH_DOMAINS = 16 };

static bool has_news(const History *history) {
    const HistoryNews *news = &history->news;

    return news->tasks.count > 0 || news->mappings.count > 0 || news->stalls.count > 0 ||
           news->silent.count > 0 || news->lost_from_ns || news->unseen_from_ns;
}

void news_mark_ready(History *history) {
    Histories *histories = history->domain->histories;

    if (!history->listener || history->ready_prev || !has_news(history))
        return;
    if (!histories->ready)
        eventfd_write(histories->kick_fd, 1);
    DL_APPEND2(histories->ready, history, ready_prev, ready_next);
}

static void unmark_ready(History *history) {
    if (!history->ready_prev)
        return;
    DL_DELETE2(history->domain->histories->ready, history, ready_prev, ready_next);
    history->ready_prev = NULL;
}

void news_note_loss(History *history, uint64_t from_ns) {
    history->news.lost_from_ns = history->news.lost_from_ns ?: from_ns;
    news_mark_ready(history);
}

static int on_record(void *context, void *data, _unused_ size_t size) {
    Domain *domain = context;
    HookNews news = *(const HookNews *)data;
    History *history = HASH_GET(domain->members, session, &(uint64_t){news.head.session});

    history = history && history->heir ? history->heir : history;
    if (news.head.kind == NEWS_BIRTH) {
        nursery_note_birth(domain, &news);
    } else if (history && history->wants_news) {
        news.time_ns += domain->clock_offset_ns;
        if (history->news.tasks.count * sizeof(news) > MAX_QUEUED_BYTES ||
            ARRAY_PUSH(&history->news.tasks, news) < 0)
            news_note_loss(history, history->drained_ns);
        else
            history->drained_ns = news.time_ns;
        news_mark_ready(history);
    }
    return ++domain->drained < BATCH_RECORDS ? 0 : -EAGAIN;
}

void news_drain_ring(Domain *domain) {
    if (!domain->news)
        return;

    ClockReading now = clock_read_all();
    domain->clock_offset_ns = now.ns - now.monotonic_ns;
    domain->drained = 0;
    ring_buffer__consume(domain->news);

    uint64_t lost = domain->rings.shared->lost_news;
    if (TAKE(domain->lost_news, lost) == lost)
        return;
    for (History *history = domain->members; history; history = history->hh.next) {
        lost = history->hooked->lost_news;
        if (TAKE(history->lost_news, lost) != lost && history->wants_news)
            news_note_loss(history, history->drained_ns);
    }
}

void news_ask_for_code(History *history, uint64_t from_ns) {
    history->news.unseen_from_ns = history->news.unseen_from_ns ?: from_ns;
    news_mark_ready(history);
}

bool news_notify_worker(const History *history, HistoryNotice *notice) {
    notice->session = (uint32_t)history->session;
    return send(history->domain->notice_fd, notice, sizeof(*notice), MSG_NOSIGNAL) > 0;
}

/* The charge follows the use, with room to grow. Where it cannot, the worker is told to stop. */
static void follow_usage(History *history) {
    uint64_t own_bytes = history->usage.own_bytes, allowance = UINT64_MAX;
    uint64_t due = MIN(own_bytes + own_bytes / 2, history->settings.memory_bytes);
    Charge *charge = &history->memory;
    Error ignored;

    if (due > charge->amount && charge_add(charge, due - charge->amount, &ignored) < 0)
        allowance = charge->amount;
    else if (due < charge->amount / 2 && due > LEAST_HISTORY_CHARGE)
        charge_set(charge, due);

    if (allowance != history->allowance_bytes &&
        news_notify_worker(history, &(HistoryNotice){.kind = NOTICE_ALLOWANCE, allowance}))
        history->allowance_bytes = allowance;
}

/* Again with each usage, until the worker has heard it. */
static void tell_stall_length(History *history) {
    if (history->stall_ns != history->told_stall_ns &&
        news_notify_worker(history,
                           &(HistoryNotice){.kind = NOTICE_STALL_LENGTH, history->stall_ns}))
        history->told_stall_ns = history->stall_ns;
}

void history_watch_stalls(History *history, uint64_t length_ns) {
    LOCK_SCOPE(&history->domain->histories->news_lock);

    history->stall_ns = length_ns;
    tell_stall_length(history);
}

static void take_stall_news(History *history, const HistoryUsage *usage) {
    enum { MAX_STALLS = 64, MAX_SILENT = 65536 };
    HistoryNews *news = &history->news;

    tell_stall_length(history);
    if (!history->stall_ns)
        return;
    if (usage->stall.tid && usage->stall.from_ns < usage->stall.to_ns &&
        news->stalls.count < MAX_STALLS)
        (void)ARRAY_PUSH(&news->stalls, usage->stall);
    for (size_t i = 0;
         i < ELEMENTSOF(usage->silent) && usage->silent[i] > 0 && news->silent.count < MAX_SILENT;
         i++)
        (void)ARRAY_PUSH(&news->silent, usage->silent[i]);
    news_mark_ready(history);
}

static void take_usage(Domain *domain, const HistoryUsage *usage) {
    History *history = HASH_GET(domain->members, session, &(uint64_t){usage->session});
    if (!history)
        return;

    history->usage = *usage;
    history->usage.own_bytes = MIN(usage->own_bytes, history->settings.memory_bytes);
    domain->shared_bytes = usage->shared_bytes;
    if (!history->memory_is_fixed)
        follow_usage(history);
    take_stall_news(history, usage);
    mapping_rings_check_whole(history);
    if (usage->lacks_code)
        news_ask_for_code(history, clock_ns(RECORDING_CLOCK) - NS_PER_S);
}

static void note_death(Domain *domain) {
    uint64_t now_ns = clock_ns(RECORDING_CLOCK);

    closep(&domain->usage_fd);
    closep(&domain->notice_fd);
    for (History *history = domain->members; history; history = history->hh.next) {
        history->lost_by_earlier_workers += history->usage.lost_events;
        history->usage = (HistoryUsage){.whole_from_ns = now_ns};
        news_ask_for_code(history, now_ns);
    }
}

static void drain_usage(Domain *domain) {
    for (int i = 0; domain->usage_fd >= 0 && i < BATCH_RECORDS; i++) {
        HistoryUsage usage;
        ssize_t n = read(domain->usage_fd, &usage, sizeof(usage));

        if (n == sizeof(usage))
            take_usage(domain, &usage);
        else if (n < 0 && errno == EAGAIN)
            return;
        else
            note_death(domain);
    }
}

static void drain_domains(Histories *histories) {
    struct epoll_event events[BATCH_DOMAINS];
    LOCK_SCOPE(&histories->news_lock);

    int n = epoll_wait(histories->epoll_fd, events, BATCH_DOMAINS, 0);
    for (int i = 0; i < n; i++)
        if (events[i].data.ptr) {
            news_drain_ring(events[i].data.ptr);
            drain_usage(events[i].data.ptr);
        }
}

static History *take_ready(Histories *histories) {
    LOCK_SCOPE(&histories->news_lock);
    History *history = histories->ready;

    if (history)
        unmark_ready(history);
    if (!histories->ready)
        eventfd_read(histories->kick_fd, &(eventfd_t){0});
    return history;
}

/* Only the loop ends listening, so a history that is ready stays valid here. */
static int on_input(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                    void *histories) {
    History *history;

    drain_domains(histories);
    for (int i = 0; i < BATCH_DOMAINS && (history = take_ready(histories)); i++)
        history->listener(history->context);
    return 0;
}

static int watch(const Histories *histories, int fd, Domain *domain) {
    struct epoll_event event = {EPOLLIN, {domain}};

    return epoll_ctl(histories->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? negative_errno() : 0;
}

int histories_new(sd_event *event, const Config *config, Histories **ret) {
    Histories *histories = *ret = malloc(sizeof(*histories));
    if (!histories)
        return -ENOMEM;

    *histories = (Histories){config, .domains_lock = PTHREAD_MUTEX_INITIALIZER,
                             .news_lock = PTHREAD_MUTEX_INITIALIZER, epoll_create1(EPOLL_CLOEXEC),
                             eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    int r = mapping_rings_init(histories, event) ?: hooks_new(&config->limits, &histories->hooks) ?: watch(histories, histories->kick_fd, NULL);
    return r
               ?: sd_event_add_io(event, &histories->source, histories->epoll_fd, EPOLLIN, on_input,
                                  histories);
}

void histories_free(Histories *histories) {
    if (!histories)
        return;
    sd_event_source_disable_unref(histories->source);
    closep(&histories->epoll_fd);
    closep(&histories->kick_fd);
    mapping_rings_clear(&histories->mappings);
    hooks_free(histories->hooks);
    free(histories);
}

int news_watch_ring(Domain *domain) {
    int fd = domain->rings.fds[NEWS_RING];
    struct ring_buffer *ring = ring_buffer__new(fd, on_record, domain, NULL);
    LOCK_SCOPE(&domain->histories->news_lock);

    domain->news = ring;
    if (!ring)
        return -ENOMEM;
    return domain->key.nursery ? 0 : watch(domain->histories, fd, domain);
}

int news_watch_worker(Domain *domain, int usage_fd, int notice_fd) {
    LOCK_SCOPE(&domain->histories->news_lock);

    if (domain->usage_fd >= 0) {
        epoll_ctl(domain->histories->epoll_fd, EPOLL_CTL_DEL, domain->usage_fd, NULL);
        note_death(domain);
    }
    domain->usage_fd = usage_fd;
    domain->notice_fd = notice_fd;
    return watch(domain->histories, usage_fd, domain);
}

bool news_worker_has_died(Domain *domain) {
    LOCK_SCOPE(&domain->histories->news_lock);

    drain_usage(domain);
    return domain->usage_fd < 0;
}

void news_forget_domain(Domain *domain) {
    const Histories *histories = domain->histories;

    pthread_mutex_lock(&domain->histories->news_lock);
    if (domain->news)
        epoll_ctl(histories->epoll_fd, EPOLL_CTL_DEL, domain->rings.fds[NEWS_RING], NULL);
    if (domain->usage_fd >= 0)
        epoll_ctl(histories->epoll_fd, EPOLL_CTL_DEL, domain->usage_fd, NULL);
    pthread_mutex_unlock(&domain->histories->news_lock);
    ring_buffer__free(domain->news);
    closep(&domain->usage_fd);
    closep(&domain->notice_fd);
}

void news_note_introduction(History *history) {
    LOCK_SCOPE(&history->domain->histories->news_lock);

    history->allowance_bytes = UINT64_MAX;
    history->told_stall_ns = 0;
    tell_stall_length(history);
}

int news_add_member_locked(History *history) {
    history->drained_ns = history->usage.whole_from_ns = history->settings.start_ns;
    HASH_ADD(hh, history->domain->members, session, sizeof(history->session), history);
    if (!HASH_WAS_ADDED(history))
        return -ENOMEM;
    return history->hooked ? mapping_rings_add_member(history) : 0;
}

int news_add_member(History *history) {
    LOCK_SCOPE(&history->domain->histories->news_lock);

    return news_add_member_locked(history);
}

void news_remove_member_locked(History *history) {
    if (HASH_WAS_ADDED(history))
        HASH_DEL(history->domain->members, history);
    mapping_rings_remove_member(history);
}

void news_remove_member(History *history) {
    LOCK_SCOPE(&history->domain->histories->news_lock);

    news_remove_member_locked(history);
    history_news_clear(&history->news);
}

void history_listen(History *history, HistoryListener *listener, void *context) {
    LOCK_SCOPE(&history->domain->histories->news_lock);

    unmark_ready(history);
    history->listener = listener;
    history->context = context;
    news_mark_ready(history);
}

HistoryNews history_take_news(History *history) {
    LOCK_SCOPE(&history->domain->histories->news_lock);

    news_drain_ring(history->domain);
    mapping_rings_drain(history->domain->histories);
    mapping_rings_check_whole(history);
    unmark_ready(history);
    return TAKE_STRUCT(history->news);
}

void history_news_clear(HistoryNews *news) {
    array_clear(&news->tasks);
    array_clear(&news->mappings);
    array_clear(&news->stalls);
    array_clear(&news->silent);
}

void history_note_exit(History *history, uint64_t exit_ns) {
    history->exit_ns = exit_ns;
}

HistoryStatus history_status(History *history) {
    const Domain *domain = history->domain;
    const volatile HookProcess *hooked = history->hooked;
    uint64_t now_ns = history->exit_ns ?: clock_ns(RECORDING_CLOCK);
    LOCK_SCOPE(&domain->histories->news_lock);

    return (HistoryStatus){
        hooked ? hooked->threads : 0,
        history->usage.own_bytes + domain->shared_bytes / MAX(HASH_COUNT(domain->members), 1U),
        MAX(MIN(history->usage.whole_from_ns, now_ns),
            history_oldest_ns(&history->settings, now_ns)),
        history->lost_by_earlier_workers + history->usage.lost_events +
            (hooked ? hooked->lost_events : 0),
    };
}

bool history_was_hidden(const History *history, uint64_t time_ns) {
    ClockReading now = clock_read_all();

    return hook_was_hidden(history->hooked, time_ns + now.monotonic_ns - now.ns);
}
