#include "daemon/history/nursery.h"

#include <bpf/libbpf.h>
#include <linux/membarrier.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <utlist.h>

#include "common/text.h"
#include "daemon/history/domain.h"
#include "proto/perf-record.h"

#define EVENT_RING_BYTES (2 * MIB)
#define NEWS_RING_BYTES (128 * KIB) /* One batch of news empties it. */

/* Past these, a newcomer's records so far lose their stacks. */
#define MOST_NEWCOMER_BYTES (4 * MIB)
#define MOST_NURSERY_BYTES (32 * MIB)

struct Nursery {
    Domain *domain; /* It has no worker. Its members are the newcomers' histories. */
    HookProcess *model;
    char *cgroup;
    int epoll_fd;
    int kick_fd; /* For births that were read from the ring along with something else. */
    Nursery *prev, *next;

    /* Under `news_lock`. */
    struct ring_buffer *events;
    size_t drained_bytes;
    Charge memory; /* Of the records. */
    Newcomer *untaken, *released;
};

static Histories *histories_of(const Nursery *nursery) {
    return nursery->domain->histories;
}

static Newcomer *find(const Nursery *nursery, uint64_t session) {
    History *history = HASH_GET(nursery->domain->members, session, &session);

    return history ? CONTAINER_OF(history, Newcomer, history) : NULL;
}

static void forget_records(Newcomer *newcomer) {
    Charge *memory = &newcomer->nursery->memory;

    charge_set(memory, memory->amount - TAKE(newcomer->charged_bytes, 0));
    array_clear(&newcomer->records);
}

static void drop_stacks(Buffer *records) {
    Cursor cursor = cursor_over(buffer_bytes(records));

    records->count = 0;
    for (Bytes record; (record = hook_records_next(&cursor)).size > 0;) {
        Cursor head = cursor_over(record);

        if (cursor_u32(&head) <= HOOK_CALLCHAIN)
            continue;
        memmove(records->items + records->count, record.data - sizeof(uint32_t),
                record.size + sizeof(uint32_t));
        records->count += record.size + sizeof(uint32_t);
    }
}

static bool make_room(Newcomer *newcomer, size_t bytes) {
    Charge *memory = &newcomer->nursery->memory;
    size_t more = MAX(newcomer->charged_bytes / 2, bytes + KIB);
    Error ignored;

    if (newcomer->records.count + bytes <= newcomer->charged_bytes)
        return true;
    if (newcomer->charged_bytes + more <= MOST_NEWCOMER_BYTES &&
        memory->amount + more <= MOST_NURSERY_BYTES && charge_add(memory, more, &ignored) >= 0) {
        newcomer->charged_bytes += more;
        return true;
    }
    if (TAKE(newcomer->has_stacks, false))
        drop_stacks(&newcomer->records);
    return newcomer->records.count + bytes <= newcomer->charged_bytes;
}

/* The worker will see for itself if an event is missing. */
static int on_event(void *context, void *data, size_t size) {
    Nursery *nursery = context;
    const HookHead *head = data;
    Newcomer *newcomer = find(nursery, head->session);

    /* Its birth may have come since the other ring was read. */
    if (!newcomer) {
        news_drain_ring(nursery->domain);
        newcomer = find(nursery, head->session);
    }
    if (newcomer && !newcomer->has_handed_over && make_room(newcomer, size + sizeof(uint32_t)) &&
        hook_records_append(&newcomer->records, (Bytes){data, size}) >= 0)
        newcomer->has_stacks |= head->kind <= HOOK_CALLCHAIN;
    nursery->drained_bytes += size;
    return nursery->drained_bytes < EVENT_RING_BYTES ? 0 : -EAGAIN;
}

static void drain(Nursery *nursery) {
    news_drain_ring(nursery->domain);
    nursery->drained_bytes = 0;
    ring_buffer__consume(nursery->events);
}

void nursery_drain(Nursery *nursery) {
    LOCK_SCOPE(&histories_of(nursery)->news_lock);

    drain(nursery);
}

void nurseries_drain_news(Histories *histories) {
    Nursery *nursery;

    DL_FOREACH(histories->nurseries, nursery)
        news_drain_ring(nursery->domain);
}

static void newcomer_unref(Newcomer *newcomer) {
    while (newcomer && --newcomer->refs == 0) {
        history_news_clear(&newcomer->history.news);
        free(TAKE(newcomer, newcomer->parent));
    }
}

/* A child of a newcomer has that one's code, which no session knows yet. */
static void note_descent(Newcomer *newcomer, pid_t forker) {
    enum { MAX_GENERATIONS = 16 };
    const History *history = &newcomer->history;
    History *found = mapping_rings_find_member(&history->domain->histories->mappings,
                                               hook_key(forker, hook_seat(history->hooked)));
    Newcomer *parent =
        found && found->domain == history->domain ? CONTAINER_OF(found, Newcomer, history) : NULL;

    newcomer->ancestor_pid = parent ? parent->ancestor_pid : forker;
    newcomer->forked_ns = parent ? parent->forked_ns : newcomer->born_ns;
    if (!parent || parent->generations == MAX_GENERATIONS)
        return;
    newcomer->parent = parent;
    newcomer->generations = parent->generations + 1;
    parent->refs++;
}

void nursery_note_birth(Domain *domain, const HookNews *birth) {
    Nursery *nursery = domain->key.nursery;
    HookProcess *hooked = hooks_newcomer(domain->histories->hooks, birth->slot);
    Newcomer *newcomer = malloc(sizeof(*newcomer));

    if (!newcomer) {
        hooked->session = 0;
        return;
    }
    *newcomer = (Newcomer){{birth->head.session, domain, .hooked = hooked, .wants_news = true,
                            .settings.start_ns = birth->time_ns + domain->clock_offset_ns},
                           nursery,
                           .refs = 1,
                           .born_ns = birth->time_ns};
    memcpy(newcomer->name.text, birth->name, sizeof(birth->name));
    note_descent(newcomer, birth->head.tid);
    newcomer->came_by_exec = !birth->head.tid;
    if (news_add_member_locked(&newcomer->history) < 0)
        hooked->session = 0;
    if (!nursery->untaken)
        eventfd_write(nursery->kick_fd, 1);
    DL_APPEND(nursery->untaken, newcomer);
}

Newcomer *nursery_take(Nursery *nursery) {
    LOCK_SCOPE(&histories_of(nursery)->news_lock);
    Newcomer *newcomer = nursery->untaken;

    if (newcomer)
        DL_DELETE(nursery->untaken, newcomer);
    else
        eventfd_read(nursery->kick_fd, &(eventfd_t){0});
    return newcomer;
}

NewcomerStatus newcomer_status(Newcomer *newcomer) {
    const History *history = &newcomer->history;
    const volatile HookProcess *hooked = history->hooked;
    LOCK_SCOPE(&history->domain->histories->news_lock);

    NewcomerStatus status = {hooked->pid,
                             newcomer->name,
                             newcomer->came_by_exec,
                             hooked->is_in_crowd,
                             !hooked->session,
                             newcomer->is_adopted,
                             newcomer->born_ns,
                             newcomer->born_ns,
                             hooked->ended_ns,
                             .ancestor_pid = newcomer->ancestor_pid,
                             newcomer->forked_ns};
    status.cpu_ns = hooked->cpu_ns;
    status.status = hooked->death.status;
    ARRAY_FOREACH(news, &history->news.tasks) {
        if (news->head.kind <= NEWS_NAME && news->head.tid == status.pid && *news->name)
            memcpy(status.name.text, news->name, sizeof(news->name));
        if (news->head.kind == NEWS_EXEC)
            status.exec_ns = news->time_ns - history->domain->clock_offset_ns;
    }
    return status;
}

/* A pid is not used again before the hooks have seen its process end. */
int newcomer_open_target(const Newcomer *newcomer, Target *ret, Error *error) {
    const volatile HookProcess *hooked = newcomer->history.hooked;
    _cleanup_(target_close) Target target = TARGET_NONE;

    if (hooked->awaits_exec)
        return error_set(error, -EAGAIN, "its exec has not ended");

    int r = hooked->ended_ns ? -ESRCH : target_open(hooked->pid, &target, error);
    if (!hooked->ended_ns) {
        if (r >= 0)
            *ret = TAKE(target, TARGET_NONE);
        return r == -ESRCH ? -EAGAIN : r;
    }

    /* The kernel cannot be asked any more, so whatever it might have refused is refused. */
    const HookIdentity identity = newcomer->history.hooked->identity;
    if (hooked->uid != 0 &&
        (hooked->hidden_from_ns || identity.had_capabilities || identity.uid != hooked->uid))
        return error_set(error, -EACCES, "it has had other rights than yours");
    *ret = (Target){hooked->pid, identity.inner_pid,    identity.parent_pid, identity.uid, -1,
                    -1,          identity.pid_namespace};
    return 0;
}

/* Oldest first. A record ends with its time. */
static void inherit_mappings(const Newcomer *parent, uint64_t before_ns, Buffer *out) {
    if (!parent)
        return;

    Cursor cursor = cursor_over(buffer_bytes(&parent->history.news.mappings));
    inherit_mappings(parent->parent, parent->history.settings.start_ns, out);
    for (PerfRecord record; perf_record_next(&cursor, &record) > 0;) {
        PerfOrigin origin;

        if (perf_record_origin(&record, &origin) >= 0 && origin.time <= before_ns)
            buffer_append(out, record.whole.data, record.whole.size);
    }
}

/* From now on its news and its events go to the session's domain, and what came before is passed
 * on. */
static int pass_on_news(Newcomer *newcomer, History *heir) {
    History *history = &newcomer->history;
    Histories *histories = history->domain->histories;
    HistoryNews *news = &history->news;
    LOCK_SCOPE(&histories->news_lock);

    mapping_rings_drain(histories);
    news_drain_ring(history->domain);
    inherit_mappings(newcomer->parent, history->settings.start_ns, &heir->news.mappings);
    buffer_append(&heir->news.mappings, news->mappings.items, news->mappings.count);
    heir->news.tasks = TAKE_STRUCT(news->tasks);
    heir->news.lost_from_ns = news->lost_from_ns;

    int r = news_add_member_locked(heir);
    heir->mappings_checked_ns = history->mappings_checked_ns;
    history->heir = r < 0 ? NULL : heir;
    if (r >= 0)
        history->hooked->domain = heir->domain->rings.index;
    return r;
}

int newcomer_adopt(Newcomer *newcomer, History *heir, const HookProcess *settings, Error *error) {
    int r = hooks_adopt(heir->domain->histories->hooks, newcomer->history.hooked, settings, error);
    if (r < 0)
        return r;

    LOCK_SCOPE(&heir->domain->histories->news_lock);
    newcomer->is_adopted = true;
    heir->hooked = newcomer->history.hooked;
    return 0;
}

int newcomer_hand_over(Newcomer *newcomer, History *heir, Buffer *ret_records) {
    const struct timespec longest_hook = {0, 200 * NS_PER_US};

    int r = pass_on_news(newcomer, heir);
    if (r < 0)
        return r;

    /* A hook may be writing to the nursery's rings still. What it writes later is a marked loss. */
    nanosleep(&longest_hook, NULL);

    LOCK_SCOPE(&heir->domain->histories->news_lock);
    drain(newcomer->nursery);
    *ret_records = TAKE_STRUCT(newcomer->records);
    forget_records(newcomer);
    newcomer->has_handed_over = true;
    newcomer->history.heir = NULL;
    return 0;
}

void newcomer_release(Newcomer *newcomer) {
    Nursery *nursery = newcomer->nursery;
    LOCK_SCOPE(&histories_of(nursery)->news_lock);

    news_remove_member_locked(&newcomer->history);
    forget_records(newcomer);
    DL_APPEND(nursery->released, newcomer);
}

static void unhook(Hooks *hooks, HookProcess *hooked) {
    _cleanup_(target_close) Target target = TARGET_NONE;
    Error ignored;

    bool lives = !hooked->ended_ns && target_open(hooked->pid, &target, &ignored) >= 0;
    hooks_remove_process(hooks, hooked, lives ? &target : NULL);
}

void nursery_tidy(Nursery *nursery) {
    Histories *histories = histories_of(nursery);
    Newcomer *newcomer, *next;

    pthread_mutex_lock(&histories->news_lock);
    Newcomer *released = TAKE_PTR(nursery->released);
    pthread_mutex_unlock(&histories->news_lock);

    DL_FOREACH(released, newcomer)
        if (!newcomer->is_adopted)
            unhook(histories->hooks, newcomer->history.hooked);
    hooks_stock_places(histories->hooks);

    LOCK_SCOPE(&histories->news_lock);
    DL_FOREACH_SAFE(released, newcomer, next)
        newcomer_unref(newcomer);
}

int nursery_fd(const Nursery *nursery) {
    return nursery->epoll_fd;
}

uint64_t nursery_missed(const Nursery *nursery) {
    return nursery->model->missed_threads;
}

const HookProcess *nursery_model(const Nursery *nursery) {
    return nursery->model;
}

int nursery_follow_cgroup(Nursery *nursery, const char *name, Error *error) {
    if (nursery->cgroup)
        return 0;
    if (text_assign(&nursery->cgroup, name) < 0)
        return error_oom(error);

    int r = hooks_follow_cgroup(histories_of(nursery)->hooks, nursery->model, name, error);
    if (r < 0)
        free(TAKE_PTR(nursery->cgroup));
    return r ?: 1;
}

static void stop_admitting(Nursery *nursery) {
    Hooks *hooks = histories_of(nursery)->hooks;

    if (nursery->cgroup)
        hooks_forget_cgroup(hooks, nursery->model, nursery->cgroup);
    hooks_remove_process(hooks, nursery->model, NULL);

    /* This returns once every hook that was running has ended. */
    syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
    nursery_drain(nursery);
    for (Newcomer *newcomer; (newcomer = nursery_take(nursery));)
        newcomer_release(newcomer);
    nursery_tidy(nursery);
}

void nursery_close(Nursery *nursery) {
    if (!nursery)
        return;

    if (nursery->model)
        stop_admitting(nursery);
    if (nursery->prev) {
        LOCK_SCOPE(&histories_of(nursery)->news_lock);
        DL_DELETE(histories_of(nursery)->nurseries, nursery);
    }
    ring_buffer__free(nursery->events);
    domain_unref(nursery->domain);
    closep(&nursery->epoll_fd);
    closep(&nursery->kick_fd);
    free(nursery->cgroup);
    free(nursery);
}

DEFINE_CLEANUP(Nursery *, nursery_close)

static int watch_rings(Nursery *nursery) {
    const int *fds = nursery->domain->rings.fds;
    struct epoll_event input = {EPOLLIN};

    nursery->events = ring_buffer__new(fds[EVENT_RING], on_event, nursery, NULL);
    if (!nursery->events ||
        epoll_ctl(nursery->epoll_fd, EPOLL_CTL_ADD, fds[NEWS_RING], &input) < 0 ||
        epoll_ctl(nursery->epoll_fd, EPOLL_CTL_ADD, nursery->kick_fd, &input) < 0)
        return negative_errno();

    LOCK_SCOPE(&histories_of(nursery)->news_lock);
    DL_APPEND(histories_of(nursery)->nurseries, nursery);
    return 0;
}

int nursery_open(Histories *histories, const NurseryPlan *plan, Nursery **ret, Error *error) {
    static const uint32_t sizes[DOMAIN_RINGS] = {
        [EVENT_RING] = EVENT_RING_BYTES, [NEWS_RING] = NEWS_RING_BYTES};
    _cleanup_(nursery_closep) Nursery *nursery = malloc(sizeof(*nursery));
    if (!nursery)
        return error_oom(error);

    *nursery = (Nursery){.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                         eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                         .memory = charge_of(plan->employer->account, RESOURCE_RING_MEMORY)};
    int r = histories_check_hooks(histories, &plan->needs, error);
    if (r >= 0)
        r = domain_for_nursery(histories, plan->employer, nursery, sizes, &nursery->domain, error);
    if (r < 0)
        return r;
    if ((r = watch_rings(nursery)) < 0)
        return error_set_errno(error, r, "cannot read the hooks' ring");

    HookProcess model = hook_settings(nursery->domain, &plan->needs);
    model.flags |= plan->follows_children ? HOOK_FOLLOWS_CHILDREN : 0;
    r = hooks_add_model(histories->hooks, &model, &nursery->model, error);
    if (r >= 0)
        *ret = TAKE_PTR(nursery);
    return r;
}
