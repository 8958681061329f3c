#include "daemon/session/attach.h"

#include <systemd/sd-login.h>

#include "common/quantity.h"
#include "common/text.h"
#include "daemon/session/filter.h"
#include "daemon/session/follow.h"
#include "daemon/session/inspect.h"
#include "daemon/session/request.h"
#include "daemon/session/sideband.h"
#include "daemon/trigger/standing.h"

#define SIDEBAND_BYTES (64 * KIB)
#define SMALLEST_DEFAULT_BYTES (64 * KIB)

typedef struct Attach {
    Job job;
    Session *session;
    EngineChoice choice;
    Intake intake;
    Inspection inspection;
    const SavedSession *earlier;
    AttachDone *done;
    void *context;
    int result;
    Error error;
} Attach;

/* A quarter of the room, since threads and sessions will follow. */
static uint64_t default_buffer(const Session *session, uint64_t room, size_t threads) {
    uint64_t bytes = ring_round_size(session->sessions->config->buffer_bytes);

    while (bytes > SMALLEST_DEFAULT_BYTES && bytes * threads > room / 4)
        bytes /= 2;
    return bytes;
}

static uint64_t ring_memory_left(const Session *session) {
    uint64_t allowance = account_allowance(session->account, RESOURCE_RING_MEMORY);
    uint64_t used = account_used(session->account, RESOURCE_RING_MEMORY);

    return allowance - MIN(allowance, used);
}

static uint64_t choose_buffer(Attach *attach, const EngineType *type, size_t threads,
                              Strings *notes) {
    const Session *session = attach->session;
    uint64_t asked = engine_requested_buffer(type, &session->request);
    uint64_t lock_limit = type->open_thread ? ring_lock_limit() : UINT64_MAX; /* Perf's alone. */
    uint64_t left = ring_memory_left(session);
    uint64_t bytes =
        asked ? ring_round_size(asked) : default_buffer(session, MIN(lock_limit, left), threads);

    if (asked && bytes != asked)
        strings_add(notes, "the buffer is rounded up to %s, a power of two",
                    format_size(bytes).text);
    if (!asked && bytes < session->sessions->config->buffer_bytes)
        strings_add(notes, "the buffer is %s for each thread, to stay within the %s",
                    format_size(bytes).text,
                    left < lock_limit ? "limit on rings (max-ring-memory)" : "memory-lock limit");
    if (asked)
        attach->intake.may_shrink = false;
    return bytes;
}

/* Creates these engines and opens every thread's rings, disabled. */
static int open_engines(Attach *attach, const EngineType *const *types, size_t count,
                        Error *error) {
    Session *session = attach->session;
    _cleanup_(strings_clear) Strings notes = {0};
    _cleanup_(array_clear) Tids tids = {0};
    int r = 0;

    if (target_list_threads(&session->target, &tids) < 0 ||
        ARRAY_RESERVE(&session->engines, count) < 0)
        return error_set(error, -ENOMEM, "cannot list the threads: out of memory or descriptors");

    attach->intake = (Intake){session, .initial = true, .may_shrink = true};
    for (size_t i = 0; r >= 0 && i < count; i++) {
        EngineSetup setup = {&session->request, &session->target, attach->inspection.worker,
                             choose_buffer(attach, types[i], tids.count, &notes), &notes};

        r = types[i]->create(&setup, &session->engines.items[i], error);
        session->engines.count += r >= 0;
    }
    if (r >= 0)
        r = intake_open(&attach->intake, error);
    if (r < 0) {
        intake_clear(&attach->intake);
        engines_clear(&session->engines);
        return r;
    }
    ARRAY_FOREACH(note, &notes)
        strings_add(&session->notes, "%s", *note);
    return 0;
}

static int open_first_engine(Attach *attach, Error *error) {
    Strings *notes = &attach->session->notes;
    Error passed_over = {""};

    for (const EngineType *const *type = engine_types; *type; type++) {
        int r = open_engines(attach, type, 1, error);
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

/* The owner's right is checked again between opening the rings and enabling them. */
static int authorise(Attach *attach, Error *error) {
    Session *session = attach->session;
    Inspection *inspection = &attach->inspection;

    if (!filter_applies(session))
        return inspection_authorise(inspection, error);

    inspection->wants_filter = true;
    int r = inspection_run(inspection, error);
    inspection->wants_filter = false;
    if (r < 0)
        return r;

    bool not_mapped = inspection->filter_result == -ENOENT;
    if (session->request.at_exec && (inspection->filter_result >= 0 || not_mapped)) {
        code_map_clear(&session->code);
        return strings_add(&session->notes,
                           "everything is traced until what --filter names has been mapped");
    }
    if (inspection->filter_result < 0)
        return error_set(error, not_mapped ? -EINVAL : inspection->filter_result, "%s",
                         inspection->filter_error.text);

    attach->intake.filter = inspection->filter;
    return 0;
}

/* Only after the rings are enabled, or a mapping or a wake-up could fall between the two. */
static int take_stock(Attach *attach, Error *error) {
    Inspection *inspection = &attach->inspection;

    ARRAY_FOREACH(thread, &attach->intake.opened)
        inspection_add_sleeper(inspection, (*thread)->tid, 0);

    int r = inspection_run(inspection, error);
    if (r >= 0 && inspection->sleepers_denied)
        strings_add(&attach->session->notes,
                    "you may not read the stacks of threads that are asleep now (see "
                    "kernel.yama.ptrace_scope); they show once the threads have run");
    return r;
}

/* Later steps prove that the process still lives, and so that the pid was its own here. */
static int find_unit(Session *session, Error *error) {
    const char *expected = session->request.unit;

    sd_pid_get_unit(session->target.pid, &session->unit);
    if (expected && !streq(expected, session->unit ?: ""))
        return error_set(error, -ESRCH, "process %d is not in %s", session->target.pid, expected);
    return 0;
}

static int find_earlier(Attach *attach, Error *error) {
    Session *session = attach->session;

    session->process_start = target_start_time(&session->target);
    attach->earlier = saved_sessions_claim(session->sessions->saved, session->owner.uid,
                                           session->target.pid, session->process_start);
    if (session->request.again && !attach->earlier)
        return error_set(error, -ESRCH, "process %d has exited", session->target.pid);
    return 0;
}

static void enrol(const Attach *attach) {
    Session *session = attach->session;
    SavedSession entry = {
        .owner = session->owner,
        .request = session->request,
        .grouped = session->group.name,
        .process_start = session->process_start,
        .since_ns = session->started.ns,
    };
    Error error;

    entry.request.pid = session->target.pid;
    session->saved_name = saved_sessions_new_name();
    if (saved_sessions_add(session->sessions->saved, &session->saved_name, &entry, &error) < 0)
        strings_add(&session->notes, "%s", error.text);
}

static void note_restart(Session *session, const SavedSession *earlier) {
    Error cause;

    error_format(&cause, 0, "the daemon was restarted, so the history before %s is lost",
                 format_utc(session->started.realtime_ns).text);
    session_add_gap(
        session, (ManifestGap){GAP_RESTART, 0, earlier->since_ns, session->started.ns, cause.text});
}

static int run_steps(Attach *attach, Error *error) {
    Session *session = attach->session;
    const EngineChoice *choice = &attach->choice;

    int r = find_unit(session, error);
    if (r >= 0)
        r = find_earlier(attach, error);
    if (r >= 0)
        r = inspection_authorise(&attach->inspection, error);
    if (r >= 0)
        r = choice->count ? open_engines(attach, choice->types, choice->count, error)
                          : open_first_engine(attach, error);
    if (r == -EOPNOTSUPP && choice->count == 1)
        return error_set(error, r, "the %s engine cannot run: %s", choice->types[0]->name,
                         error->text);
    if (r < 0)
        return r;

    request_note_unused(&session->request, &session->engines, &session->notes);
    r = authorise(attach, error);
    if (r >= 0)
        r = intake_settle(&attach->intake, error);
    if (r >= 0 && attach->intake.opened.count == 0)
        return error_set(error, -ESRCH, "process %d has exited", session->target.pid);
    if (r < 0)
        return r;

    note_skipped_threads(&attach->intake.skipped, &session->notes);
    engines_start(&session->engines);
    if (session->request.on_exit)
        trigger_prepare_exit(session);
    return session->request.at_exec ? 0 : take_stock(attach, error);
}

static void attach_run(Job *job) {
    Attach *attach = CONTAINER_OF(job, Attach, job);

    attach->result = run_steps(attach, &attach->error);
    inspection_dismiss_worker(&attach->inspection);
    if (attach->result < 0)
        intake_clear(&attach->intake);
    else
        enrol(attach);
}

static void conclude(void *context, Session *session, int result, const Strings *notes,
                     const Error *error) {
    _cleanup_free_ Attach *attach = context;

    ARRAY_FOREACH(note, notes)
        strings_add(&session->notes, "%s", *note);
    if (result >= 0)
        standing_on_session_begin(session);
    attach->done(attach->context, result, result < 0 ? NULL : session, error);
    if (result < 0)
        session_end(session, error->text, NULL, NULL);
}

static void attach_finish(Job *job) {
    Attach *attach = CONTAINER_OF(job, Attach, job);
    Session *session = attach->session;

    if (attach->result >= 0) {
        session->filter = attach->intake.filter;
        if (attach->earlier)
            note_restart(session, attach->earlier);
        intake_hand_over(&attach->intake);
        inspection_hand_over(&attach->inspection);
        attach->result = session_begin(session);
        error_format(&attach->error, attach->result, "cannot watch the process");
    }
    if (attach->result >= 0 && !session->request.at_exec)
        inspect_soon(session, 0); /* To copy the binaries. */

    intake_clear(&attach->intake);
    inspection_clear(&attach->inspection);

    const AttachRequest *request = &session->request;
    ArmRequest arm = {&request->functions, !request->at_exec && !request->await_functions};
    bool arms = attach->result >= 0 && function_specs_count(arm.specs) > 0;
    if (arms)
        attach->result = triggers_arm(session, &arm, conclude, attach, &attach->error);
    if (!arms || attach->result < 0)
        conclude(attach, session, attach->result, &(Strings){0}, &attach->error);
}

static int check_right(const Target *target, const Credentials *caller, Error *error) {
    if (target->pid == getpid())
        return error_set(error, -EINVAL, "process %d is this daemon, which cannot record itself",
                         target->pid);

    _cleanup_close_ int thread_fd = target_open_live_thread(target);
    if (thread_fd < 0)
        return error_set_errno(error, thread_fd, "cannot open process %d", target->pid);

    int r = target_check_thread(target, thread_fd, caller, error);
    return r < 0 ? r : target_check_host(caller, error);
}

int attach_start(Sessions *sessions, const Credentials *caller, AttachRequest *request,
                 const Group *group, AttachDone *done, void *context, Error *error) {
    static const JobType type = {.run = attach_run, .finish = attach_finish};
    _cleanup_(target_close) Target target = TARGET_NONE;
    _cleanup_free_ Attach *attach = calloc(1, sizeof(*attach));
    Session *session = NULL;

    if (!attach)
        return error_oom(error);

    int r = request_check(request, &attach->choice, error);
    if (r >= 0)
        r = target_open(request->pid, &target, error);
    if (r >= 0)
        r = check_right(&target, caller, error);
    if (r >= 0)
        r = request_claim_name(request, sessions, caller->uid, &target, error);
    if (r >= 0)
        r = session_new(sessions, caller, request, group, &target, &session, error);
    if (r < 0)
        return r;

    session->sideband_bytes =
        ring_round_size(session->request.sideband_buffer_bytes ?: SIDEBAND_BYTES);
    attach->session = attach->inspection.session = session;
    attach->done = done;
    attach->context = context;
    lane_submit(&session->worker_lane, &TAKE_PTR(attach)->job, &type);
    return 0;
}
