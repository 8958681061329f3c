#include "daemon/session/attach.h"

#include <fcntl.h>
#include <systemd/sd-login.h>

#include "common/quantity.h"
#include "common/text.h"
#include "daemon/base/cgroup-name.h"
#include "daemon/history/nursery.h"
#include "daemon/session/follow.h"
#include "daemon/session/inherit.h"
#include "daemon/session/inspect.h"
#include "daemon/session/request.h"
#include "daemon/session/sideband.h"

#define SIDEBAND_BYTES (64 * KIB)
#define SMALLEST_DEFAULT_BYTES (64 * KIB)

/* Until its job has finished, nothing else looks at the session. */
struct Attach {
    Session *session;
    Membership membership;
    EngineChoice choice;
    ThreadScan scan;
    Visit visit;
    const SavedSession *earlier;
    AttachDone *done;
    void *context;
    unsigned holds;
    int result;
    Error error;
};

/* A quarter of the room, since threads and sessions will follow. */
static uint64_t default_buffer(const Session *session, uint64_t room, size_t threads) {
    uint64_t bytes = ring_round_size(session->sessions->config->buffer_bytes);

    while (bytes > SMALLEST_DEFAULT_BYTES && bytes * threads > room / 4)
        bytes /= 2;
    return bytes;
}

static uint64_t ring_memory_left(const Session *session) {
    uint64_t allowance = account_allowance(session->tracee.employer.account, RESOURCE_RING_MEMORY);
    uint64_t used = account_used(session->tracee.employer.account, RESOURCE_RING_MEMORY);

    return allowance - MIN(allowance, used);
}

static uint64_t choose_buffer(Attach *attach, const EngineType *type, size_t threads,
                              Strings *notes) {
    const Session *session = attach->session;
    uint64_t asked = engine_requested_buffer(type, &session->tracee.request);
    uint64_t lock_limit = type->rings ? ring_lock_limit() : UINT64_MAX; /* Perf's alone. */
    uint64_t left = ring_memory_left(session);
    uint64_t bytes =
        asked ? ring_round_size(asked)
              : default_buffer(session, MIN(lock_limit, left), type->in_history ? 0 : threads);

    if (asked && bytes != asked)
        strings_add(notes, "the buffer is rounded up to %s, a power of two",
                    format_size(bytes).text);
    if (!asked && bytes < session->sessions->config->buffer_bytes)
        strings_add(notes, "the buffer is %s for each thread, to stay within the %s",
                    format_size(bytes).text,
                    left < lock_limit ? "limit on rings (max-ring-memory)" : "memory-lock limit");
    if (asked && !type->in_history)
        attach->scan.may_shrink = false;
    return bytes;
}

/* Creates these engines and the history, and opens every thread's rings, disabled. */
static int open_engines(Attach *attach, const EngineType *const *types, size_t count,
                        Error *error) {
    Session *session = attach->session;
    Tracee *tracee = &session->tracee;
    HistoryNeeds needs = history_least_needs();
    _cleanup_(strings_clear) Strings notes = {0};
    _cleanup_(array_clear) Tids tids = {0};
    int r = 0;

    if (target_list_threads(&session->tracee.target, &tids) < 0)
        return error_set(error, -ENOMEM, "cannot list the threads: out of memory or descriptors");

    attach->scan = (ThreadScan){&session->tracee, .initial = true, .may_shrink = true};
    for (size_t i = 0; r >= 0 && i < count; i++) {
        EngineSetup setup = {&attach->visit, choose_buffer(attach, types[i], tids.count, &notes),
                             &notes, &needs, session->sessions->histories};

        r = engines_add(types[i], &setup, error);
    }
    tracee->has_thread_rings = engines_have_rings(&tracee->engines);
    if (r >= 0)
        r = history_open(session->sessions->histories, tracee, &needs, tids.count,
                         attach->membership.newcomer, &notes, error);
    attach->scan.settled = !tracee->has_thread_rings;
    if (r >= 0 && tracee->has_thread_rings)
        r = thread_scan_open(&attach->scan, error);
    if (r < 0) {
        thread_scan_clear(&attach->scan);
        history_close(TAKE_PTR(tracee->history));
        engines_clear(&session->tracee.engines);
        return r;
    }
    ARRAY_FOREACH(note, &notes)
        strings_add(&session->notes, "%s", *note);
    return 0;
}

/* Whoever asks for a length of history wants samples in it. */
static EngineChoice choice_with(const EngineType *first, const AttachRequest *request) {
    EngineChoice choice = {{first}, 1};

    for (const EngineType *const *type = engine_types;
         (request->history_ns || request->functions.on_stall_ns) && *type; type++)
        if ((*type)->in_history && *type != first)
            choice.types[choice.count++] = *type;
    return choice;
}

static int open_first_engine(Attach *attach, Error *error) {
    Strings *notes = &attach->session->notes;
    Error passed_over = {""};

    for (const EngineType *const *type = engine_types; *type; type++) {
        EngineChoice choice = choice_with(*type, &attach->session->tracee.request);

        int r = (*type)->suits ? (*type)->suits(&attach->session->tracee, error) : 0;
        if (r >= 0)
            r = open_engines(attach, choice.types, choice.count, error);
        if (r >= 0) {
            strings_add(notes, "using the %s engine%s", (*type)->name,
                        *passed_over.text ? passed_over.text : ", the best that this host has");
            return 0;
        }
        if (r != -EOPNOTSUPP)
            return r;
        error_format(&passed_over, 0, "%s; not %s: %s", passed_over.text, (*type)->name,
                     error->text);
    }
    return error_set(error, -EOPNOTSUPP, "no engine can run%s", passed_over.text);
}

/* Only after the rings are enabled, or a mapping or a wake-up could fall between the two. */
static int take_first_look(Attach *attach, Error *error) {
    Visit *visit = &attach->visit;
    Session *session = attach->session;
    uint64_t known_ns = clock_ns(RECORDING_CLOCK);
    _cleanup_(array_clear) Tids tids = {0};
    Error why;

    if (histories_check_reading(session->sessions->histories, session->tracee.owner.uid, &why) < 0)
        strings_add(
            &session->notes,
            "you may not read the stacks of threads that are asleep now, as %s; they show once the threads have run",
            why.text);

    int r = visit_update_code(visit, &(CodeNews){0}, error);
    if (r < 0 || history_is_hooked(session->tracee.history))
        return r;

    /* Without hooks, a wait that has already begun will bring no stack. */
    ARRAY_FOREACH(thread, &attach->scan.opened)
        if (ARRAY_PUSH(&tids, (*thread)->tid) < 0)
            return error_oom(error);
    return inspect_for_history(visit, known_ns, &tids, error);
}

/* The hooks have seen that a newcomer which is gone was where it should be. */
static int assume_cgroup(const Attach *attach, Error *error) {
    Tracee *tracee = &attach->session->tracee;

    if ((tracee->request.unit && text_assign(&tracee->unit, tracee->request.unit) < 0) ||
        (attach->membership.cgroup && text_assign(&tracee->cgroup, attach->membership.cgroup) < 0))
        return error_oom(error);
    return 0;
}

/* If the process still lives afterwards, the pid was its own here. */
static int find_cgroup(const Attach *attach, Error *error) {
    Tracee *tracee = &attach->session->tracee;
    const char *unit = tracee->request.unit, *cgroup = attach->membership.cgroup;
    _cleanup_free_ char *found_unit = NULL, *found_cgroup = target_cgroup(&tracee->target);

    sd_pid_get_unit(tracee->target.pid, &found_unit);
    _cleanup_close_ int thread_fd = target_open_live_thread(&tracee->target);
    if (thread_fd == -ESRCH && attach->membership.newcomer)
        return assume_cgroup(attach, error);

    if (text_assign(&tracee->unit, found_unit) < 0 ||
        text_assign(&tracee->cgroup, found_cgroup) < 0)
        return error_oom(error);
    if (unit ? !streq(unit, tracee->unit ?: "")
             : cgroup && !cgroup_is_within(tracee->cgroup, cgroup))
        return error_set(error, -ESRCH, "process %d is not in %s", tracee->target.pid,
                         unit ?: cgroup);
    return 0;
}

/* A newcomer may be gone, with no relative. Its files are then looked for below the host's root. */
static int authorise_first(Attach *attach, Error *error) {
    Code *code = attach->visit.code;

    if (attach->membership.newcomer && code->root_fd < 0)
        code->root_fd = open("/proc/1/root", O_PATH | O_CLOEXEC);
    if (attach->membership.newcomer && code->root_fd < 0)
        code->root_fd = open("/", O_PATH | O_CLOEXEC);

    int r = visit_authorise(&attach->visit, error);

    /* The kernel could not be asked, so it must be tried again as one that has ended. */
    if (r >= 0 && !attach->visit.alive && attach->session->tracee.target.pidfd >= 0)
        return error_set(error, -ESRCH, "process %d has exited",
                         attach->session->tracee.target.pid);
    return r;
}

static int find_earlier(Attach *attach, Error *error) {
    Session *session = attach->session;

    session->tracee.process_start = target_start_time(&session->tracee.target);
    attach->earlier =
        saved_sessions_claim(session->sessions->saved, session->tracee.owner.uid,
                             session->tracee.target.pid, session->tracee.process_start);
    if (session->tracee.request.again && !attach->earlier)
        return error_set(error, -ESRCH, "process %d has exited", session->tracee.target.pid);
    return 0;
}

static void save_for_next_daemon(const Attach *attach) {
    Session *session = attach->session;
    SavedSession entry = {
        .owner = session->tracee.owner,
        .request = session->tracee.request,
        .grouped = session->group.name,
        .process_start = session->tracee.process_start,
        .since_ns = session->tracee.started.ns,
    };
    Error error;

    entry.request.pid = session->tracee.target.pid;
    session->saved_name = saved_sessions_new_name();
    if (saved_sessions_add(session->sessions->saved, &session->saved_name, &entry, &error) < 0)
        strings_add(&session->notes, "%s", error.text);
}

static void note_restart(Session *session, const SavedSession *earlier) {
    Error cause;

    error_format(&cause, 0, "the daemon was restarted, so the history before %s is lost",
                 format_utc(session->tracee.started.realtime_ns).text);
    session_add_gap(session, (ManifestGap){GAP_RESTART, 0, earlier->since_ns,
                                           session->tracee.started.ns, cause.text});
}

/* A newcomer's history begins at its birth, and an engine with rings only now. */
static void note_late_engines(Session *session) {
    uint64_t born_ns = history_start_ns(session->tracee.history);

    ENGINES_WITH(pause.cause, engine, &session->tracee)
        if (born_ns < session->tracee.started.ns)
            session_add_gap(session, (ManifestGap){engine->type->pause.kind, 0, born_ns,
                                                   session->tracee.started.ns,
                                                   "the process was new, and had no session yet"});
}

static int run_steps(Attach *attach, Error *error) {
    Session *session = attach->session;
    const EngineChoice *choice = &attach->choice;

    int r = find_cgroup(attach, error);
    if (r >= 0)
        r = find_earlier(attach, error);
    if (r >= 0)
        r = authorise_first(attach, error);
    if (r >= 0)
        r = choice->count ? open_engines(attach, choice->types, choice->count, error)
                          : open_first_engine(attach, error);
    if (r == -EOPNOTSUPP && choice->count == 1)
        return error_set(error, r, "the %s engine cannot run: %s", choice->types[0]->name,
                         error->text);
    if (r < 0)
        return r;

    engines_note_unused_options(&session->tracee, &session->notes);

    /* The owner's right is checked again between opening the rings and enabling them. */
    r = visit_authorise(&attach->visit, error);
    if (r >= 0)
        r = history_start(session->tracee.history, error);
    if (r >= 0 && attach->membership.nursery)
        history_follow_children(session->tracee.history, attach->membership.nursery);
    if (r >= 0)
        r = thread_scan_settle(&attach->scan, error);
    if (r >= 0 && session->tracee.has_thread_rings && attach->scan.opened.count == 0 &&
        !attach->membership.newcomer)
        return error_set(error, -ESRCH, "process %d has exited", session->tracee.target.pid);
    if (r < 0)
        return r;

    note_skipped_threads(&attach->scan.skipped, &session->notes);
    ENGINES_WITH(start, engine, &session->tracee)
        r = r < 0 ? r : engine->type->start(engine, error);
    NOTIFY(session->sessions, open, session);
    if (attach->membership.newcomer && history_is_hooked(session->tracee.history))
        return r;
    return r < 0 || session->tracee.request.at_exec ? r : take_first_look(attach, error);
}

static int attach_run(void *state, Error *error) {
    Attach *attach = state;

    int r = run_steps(attach, error);
    if (r < 0)
        thread_scan_clear(&attach->scan);
    else if (attach->visit.alive)
        save_for_next_daemon(attach);
    return r;
}

void attach_hold(Attach *attach) {
    attach->holds++;
}

void attach_release(Attach *attach, int result, const Strings *notes, const Error *error) {
    Session *session = attach->session;

    ARRAY_FOREACH(note, notes)
        strings_add(&session->notes, "%s", *note);
    if (result < 0 && attach->result >= 0)
        attach->result = error_set(&attach->error, result, "%s", error->text);
    if (--attach->holds > 0)
        return;

    attach->done(attach->context, attach->result, attach->result < 0 ? NULL : session,
                 &attach->error);
    if (attach->result < 0)
        session_end(session, attach->error.text, NULL, NULL);
    free(attach);
}

static void attach_finish(void *state, int result, const Error *error) {
    Attach *attach = state;
    Session *session = attach->session;
    Error failure = *error;

    if (result >= 0) {
        if (attach->earlier)
            note_restart(session, attach->earlier);
        note_late_engines(session);
        thread_scan_hand_over(&attach->scan, session);
        result = session_begin(session);
        error_format(&failure, result, "cannot watch the process");
    }
    if (result >= 0 && !session->tracee.request.at_exec)
        inspect_soon(session, 0); /* To copy the binaries. */
    thread_scan_clear(&attach->scan);
    visit_clear(&attach->visit);

    attach_hold(attach);
    if (result >= 0)
        NOTIFY(session->sessions, begin, session, attach);
    attach_release(attach, result, &(Strings){0}, &failure);
}

static int check_right(const Target *target, const Credentials *caller, Error *error) {
    if (target->pid == getpid())
        return error_set(error, -EINVAL, "process %d is this daemon, which cannot record itself",
                         target->pid);

    if (target->pidfd < 0)
        return target_check_host(caller, error);

    _cleanup_close_ int thread_fd = target_open_live_thread(target);
    if (thread_fd < 0)
        return error_set_errno(error, thread_fd, "cannot open process %d", target->pid);

    int r = target_check_thread(target, thread_fd, caller, error);
    return r < 0 ? r : target_check_host(caller, error);
}

static void submit(void *attach) {
    static const JobType type = {.run = attach_run, .finish = attach_finish, .name = "attach"};

    lane_submit(&((Attach *)attach)->session->inspector.lane, &type, attach);
}

/* Of a process that is gone there is only its history, and no function can be probed. */
static void do_without_process(Attach *attach, AttachRequest *request) {
    attach->choice = (EngineChoice){{engine_type_in_history()}, 1};
    strings_clear(&request->functions.on_call);
    strings_clear(&request->functions.on_slow);
}

static void submit_for_newcomer(Attach *attach) {
    NewcomerStatus status = newcomer_status(attach->membership.newcomer);
    Session *session = attach->session, *relative = TAKE_PTR(attach->membership.relative);
    ClockReading now = clock_read_all();

    session->process_name = status.name;
    if (!relative) {
        submit(attach);
        return;
    }

    bool is_ancestor = relative->tracee.target.pid == status.ancestor_pid;
    if (is_ancestor && relative->phase != PHASE_ATTACHING) {
        text_assign(&session->tracee.unit, relative->tracee.unit);
        text_assign(&session->tracee.cgroup, relative->tracee.cgroup);
    }
    inherit_code(session, relative, is_ancestor ? status.forked_ns + now.ns - now.monotonic_ns : 0,
                 submit, attach);
}

int attach_start(Sessions *sessions, const Credentials *caller, AttachRequest *request,
                 const Membership *membership, AttachDone *done, void *context, Error *error) {
    _cleanup_(target_close) Target target = TARGET_NONE;
    _cleanup_free_ Attach *attach = calloc(1, sizeof(*attach));
    const Newcomer *newcomer = membership ? membership->newcomer : NULL;
    Session *session = NULL;

    if (!attach)
        return error_oom(error);

    int r = request_check(request, &attach->choice, error);
    if (r >= 0)
        r = newcomer ? newcomer_open_target(newcomer, &target, error)
                     : target_open(request->pid, &target, error);
    if (r >= 0)
        r = check_right(&target, caller, error);
    if (r >= 0)
        r = request_claim_name(request, sessions, caller->uid, &target, error);
    if (r >= 0 && target.pidfd < 0)
        do_without_process(attach, request);
    if (r >= 0)
        r = session_new(sessions, caller, request, membership ? &membership->group : NULL, &target,
                        &session, error);
    if (r < 0)
        return r;

    session->tracee.sideband_bytes =
        ring_round_size(session->tracee.request.sideband_buffer_bytes ?: SIDEBAND_BYTES);
    attach->session = session;
    attach->membership = membership ? *membership : (Membership){0};
    attach->visit = session_visit(session);
    attach->done = done;
    attach->context = context;
    if (newcomer)
        submit_for_newcomer(TAKE_PTR(attach));
    else
        submit(TAKE_PTR(attach));
    return 0;
}
