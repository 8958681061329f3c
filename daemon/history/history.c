/* A session's history, from its settings to what its worker must be told. */
#include <asm/perf_regs.h>
#include <stdatomic.h>

#include "common/quantity.h"
#include "daemon/history/domain.h"

#define DEFAULT_LENGTH_NS (600 * NS_PER_S)
#define LEAST_LENGTH_NS (100 * NS_PER_MS)
#define DEFAULT_MEMORY_BYTES (64 * MIB)
#define LEAST_MEMORY_BYTES MIB
#define MOST_MEMORY_BYTES (16 * GIB)

/* How much of a stack is copied: by the hooks when they know where it ends, and otherwise. */
#define WHOLE_STACK_BYTES (256 * KIB)
#define USUAL_STACK_BYTES (8 * KIB)

#define GENERAL_REGISTERS \
    (((UINT64_C(2) << PERF_REG_X86_IP) - 1) | UINT64_C(0xff) << PERF_REG_X86_R8)

#define COST_WITHOUT_HOOKS                                                                        \
    "each thread needs perf events, which slow a server that switches often by a third or more, " \
    "and brief threads are missed"

void histories_load_hooks(Histories *histories) {
    if (histories->config->hooks)
        hooks_load_early(histories->hooks);
}

int histories_probe(Histories *histories, Error *detail) {
    int r = !histories->config->hooks ? error_set(detail, -EOPNOTSUPP, "hooks = no is set")
                                      : hooks_check(histories->hooks, detail);

    return r < 0 ? error_set(detail, r, "no shared hooks, as %s; " COST_WITHOUT_HOOKS, detail->text)
                 : error_set(detail, 0, "shared hooks, with no perf event for each thread");
}

HistoryNeeds history_least_needs(void) {
    enum { FREQUENCY = 49 }; /* Enough to tell what a thread did during a stall. */

    return (HistoryNeeds){.sample = {FREQUENCY,
                                     .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                    PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                     GENERAL_REGISTERS, USUAL_STACK_BYTES}};
}

uint64_t history_length_ns(const AttachRequest *request) {
    return request->history_ns ?: DEFAULT_LENGTH_NS;
}

int history_check_request(const AttachRequest *request, Error *error) {
    if (request->history_ns && request->history_ns < LEAST_LENGTH_NS)
        return error_set(error, -EINVAL, "--history %s is under the least, which is %s",
                         format_duration(request->history_ns).text,
                         format_duration(LEAST_LENGTH_NS).text);
    if (request->memory_bytes &&
        (request->memory_bytes < LEAST_MEMORY_BYTES || request->memory_bytes > MOST_MEMORY_BYTES))
        return error_set(error, -EINVAL, "--memory %s is not between %s and %s",
                         format_size(request->memory_bytes).text,
                         format_size(LEAST_MEMORY_BYTES).text, format_size(MOST_MEMORY_BYTES).text);
    return 0;
}

static HistorySettings choose_settings(const Tracee *tracee, const HistoryNeeds *needs) {
    const AttachRequest *request = &tracee->request;
    const SampleSettings *sample = &needs->sample;

    return (HistorySettings){
        .pid = tracee->target.pid,
        .flags = needs->flags,
        .awaits_exec = request->at_exec,
        .length_ns = history_length_ns(request),
        .memory_bytes =
            MAX(request->memory_bytes ?: DEFAULT_MEMORY_BYTES, needs->least_memory_bytes),
        .sample_period_ns = sample->frequency ? NS_PER_S / sample->frequency : 0,
        .sample_type = sample->sample_type,
        .register_mask = sample->register_mask,
    };
}

static bool copies_whole_stacks(const HistoryNeeds *needs) {
    return !(needs->flags & HISTORY_FRAME_POINTERS) && !needs->limits_stacks;
}

int histories_check_hooks(const Histories *histories, const HistoryNeeds *needs, Error *error) {
    if (!histories->config->hooks)
        return error_set(error, -EOPNOTSUPP, "hooks = no is set");
    if (needs->sample.frequency > HOOKS_MAX_FREQUENCY)
        return error_set(error, -EOPNOTSUPP, "--frequency is over %d", HOOKS_MAX_FREQUENCY);
    return 0;
}

HookProcess hook_settings(const Domain *domain, const HistoryNeeds *needs) {
    const SampleSettings *sample = &needs->sample;

    return (HookProcess){
        .uid = domain->owner.uid,
        .gid = domain->owner.gid,
        .domain = domain->rings.index,
        .flags = needs->flags,
        .stack_bytes = sample->stack_bytes,
        .whole_stack_bytes = copies_whole_stacks(needs)
                                 ? (uint32_t)MIN(WHOLE_STACK_BYTES, domain->ring_bytes / 8)
                                 : sample->stack_bytes,
        .sample_period_ns = sample->frequency ? (uint32_t)(NS_PER_S / sample->frequency) : 0,
    };
}

static int hook(Histories *histories, History *history, size_t threads, Error *error) {
    const Tracee *tracee = history->tracee;

    int r = histories_check_hooks(histories, &history->needs, error);
    if (r >= 0 && !tracee->has_thread_rings && charge_add(&history->threads, threads, error) < 0)
        r = -EOPNOTSUPP;
    if (r >= 0)
        r = domain_join(histories, history, true, error);
    if (r < 0 || history->newcomer)
        return r;

    HookProcess settings = hook_settings(history->domain, &history->needs);
    settings.pid = tracee->target.pid;
    settings.gid = tracee->owner.gid;
    settings.awaits_exec = tracee->request.at_exec;
    settings.threads = (uint32_t)threads;
    return hooks_add_process(histories->hooks, &settings, &history->hooked, error);
}

static int do_without_hooks(Histories *histories, History *history, Strings *notes, Error *error) {
    domain_unref(TAKE_PTR(history->domain));
    charge_release(&history->threads);
    history->newcomer = NULL;

    /* Whoever runs a daemon without root, or has set this, is told by `doctor`. */
    if (geteuid() == 0 && histories->config->hooks)
        strings_add(notes, "history is recorded without the shared hooks (%s): " COST_WITHOUT_HOOKS,
                    error->text);

    int r = perf_events_check(history, notes, error);
    return r < 0 ? r : domain_join(histories, history, false, error);
}

int history_open(Histories *histories, Tracee *tracee, const HistoryNeeds *needs, size_t threads,
                 Newcomer *newcomer, Strings *notes, Error *error) {
    Account *account = tracee->employer.account;
    History *history = tracee->history = malloc(sizeof(*history));
    if (!history)
        return error_oom(error);

    *history = (History){
        .session =
            newcomer ? newcomer->history.session : hooks_new_session_number(histories->hooks),
        .tracee = tracee,
        .settings = choose_settings(tracee, needs),
        .needs = *needs,
        .newcomer = newcomer,
        .threads = charge_of(account, RESOURCE_THREADS),
        .memory = charge_of(account, RESOURCE_RING_MEMORY),
        .memory_is_fixed = tracee->request.memory_bytes > 0,
    };

    /* A size that was asked for is set aside. The default is charged as it comes to be used. */
    int r = charge_add(
        &history->memory,
        history->memory_is_fixed ? history->settings.memory_bytes : LEAST_HISTORY_CHARGE, error);
    if (r >= 0 && (r = hook(histories, history, threads, error)) == -EOPNOTSUPP)
        r = do_without_hooks(histories, history, notes, error);
    if (r < 0) {
        history_close(TAKE_PTR(tracee->history));
        return r;
    }

    history->settings.session = (uint32_t)history->session;
    history->settings.hooked = history->hooked || history->newcomer;
    history->settings.joins_stacks =
        needs->flags & HISTORY_SAMPLES && !(history->settings.hooked && copies_whole_stacks(needs));
    tracee->has_thread_rings |= !history->settings.hooked;
    history->wants_news = !tracee->has_thread_rings;
    return 0;
}

bool history_is_hooked(const History *history) {
    return history->settings.hooked;
}

void history_follow_children(History *history, const Nursery *nursery) {
    const HookProcess *model = nursery_model(nursery);

    if (history->hooked && model->flags & HOOK_FOLLOWS_CHILDREN)
        hooks_follow_children(history->domain->histories->hooks, history->hooked, model);
}

uint64_t history_start_ns(const History *history) {
    return history->settings.start_ns;
}

int history_list_threads(const History *history, Tids *tids, Error *error) {
    const Target *target = &history->tracee->target;
    size_t kept = 0;

    int r = target_has_exited(target) ? 0 : target_list_threads(target, tids);
    if (r < 0)
        return error_set_errno(error, r, "cannot list the threads");

    bool lacks_main = tids->count > 0 && target_has_lost_main_thread(target);
    ARRAY_FOREACH(tid, tids)
        if (*tid != target->pid || !lacks_main)
            tids->items[kept++] = *tid;
    tids->count = kept;
    return 0;
}

/* The hooks tell only of the threads that start later. */
static int tell_threads(const History *history, uint64_t start_ns, Error *error) {
    const Target *target = &history->tracee->target;
    ThreadListing listing = {history->settings.session, clock_ns(RECORDING_CLOCK)};
    _cleanup_(array_clear) Tids tids = {0};
    _cleanup_(attachment_clear) Attachment in = NO_ATTACHMENT;

    __u32 counted = history->hooked ? history->hooked->threads : 0;
    int r = history->hooked ? history_list_threads(history, &tids, error) : 0;

    /* Unless the hooks have counted them meanwhile. */
    if (history->hooked)
        atomic_compare_exchange_strong(&history->hooked->threads, &counted, (__u32)tids.count);
    ARRAY_FOREACH(tid, &tids) {
        _cleanup_close_ int thread_fd =
            target->inner_pid == target->pid ? -1 : target_open_thread(target, *tid);
        HistoryThread thread = {*tid, target_inner_tid(target, thread_fd, *tid),
                                .start_ns = start_ns};
        TaskName name = {""};

        target_read_name(target, *tid, &name);
        memcpy(thread.name, name.text, sizeof(thread.name));
        if (buffer_append(&in.bytes, &thread, sizeof(thread)) < 0)
            return error_oom(error);
    }
    return r ?: call_list_history_threads(history->domain->worker, &listing, in, NULL, NULL, error);
}

static int introduce(History *history, Error *error) {
    HistorySettings settings = history->settings;
    ClockReading now = clock_read_all();
    bool is_first = history->generation == 0;

    settings.start_ns = now.ns;
    settings.awaits_exec &= is_first;
    int r = call_add_history(history->domain->worker, &settings, NO_ATTACHMENT, NULL, NULL, error);
    if (r < 0)
        return r;

    /* If the process is alive now, no later one with its pid can have started by that reading. */
    if (is_first && target_has_exited(&history->tracee->target))
        return error_set(error, -ESRCH, "process %d has exited", settings.pid);
    if (is_first && history->hooked)
        hooks_begin_process(history->hooked, settings.session, now.monotonic_ns);

    news_note_introduction(history);
    history->generation = history->domain->generation;
    history->restarted_ns = is_first ? 0 : now.ns;
    return tell_threads(history, now.ns, error) ?: thread_feeds_hand_over_again(history, error);
}

int history_ensure_known(History *history, Error *error) {
    int r = domain_ensure_worker(history->domain, error);

    return r < 0 || history->generation == history->domain->generation ? r
                                                                       : introduce(history, error);
}

/* The worker holds back what comes through its own ring, until it has had what came before. */
static int adopt(History *history, Error *error) {
    Domain *domain = history->domain;
    HookProcess hooked = hook_settings(domain, &history->needs);
    _cleanup_(attachment_clear) Attachment past = NO_ATTACHMENT;
    DOMAIN_CALL_SCOPE(domain);

    history->settings.start_ns = history->newcomer->history.settings.start_ns;
    HistorySettings settings = history->settings;
    settings.awaits_past = true;
    int r = domain_ensure_worker(domain, error)
                ?: call_add_history(domain->worker, &settings, NO_ATTACHMENT, NULL, NULL, error)
                ?: newcomer_adopt(history->newcomer, history, &hooked, error);
    if (r < 0)
        return r;
    if (newcomer_hand_over(TAKE_PTR(history->newcomer), history, &past.bytes) < 0)
        return error_oom(error);

    news_note_introduction(history);
    history->generation = domain->generation;
    return call_add_history_past(domain->worker, &settings.session, past, NULL, NULL, error);
}

int history_start(History *history, Error *error) {
    if (history->newcomer)
        return adopt(history, error);

    history->settings.start_ns = clock_ns(RECORDING_CLOCK);
    if (news_add_member(history) < 0)
        return error_oom(error);

    DOMAIN_CALL_SCOPE(history->domain);
    int r = history_ensure_known(history, error);

    /* A worker that was stopped or is dying shows that only when it is called. */
    return r < 0 && history->domain->worker && worker_is_lost(history->domain->worker)
               ? history_ensure_known(history, error)
               : r;
}

static void tell_of_end(History *history) {
    Domain *domain = history->domain;
    Error ignored;
    DOMAIN_CALL_SCOPE(domain);

    if (domain->worker && !worker_is_lost(domain->worker))
        call_remove_history(domain->worker, &history->settings.session, NO_ATTACHMENT, NULL, NULL,
                            &ignored);
}

void history_close(History *history) {
    if (!history)
        return;

    if (history->domain) {
        news_remove_member(history);
        if (history->hooked)
            hooks_remove_process(history->domain->histories->hooks, history->hooked,
                                 &history->tracee->target);
        tell_of_end(history);
        domain_unref(history->domain);
    }
    charge_release(&history->threads);
    charge_release(&history->memory);
    free(history);
}
