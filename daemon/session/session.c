#include "daemon/session/session.h"

#include <malloc.h>
#include <stdarg.h>
#include <utlist.h>

#include "common/quantity.h"
#include "common/text.h"
#include "daemon/session/sideband.h"

enum { MAX_GAPS = 1024 };

// clang-format off
static const Schema group_schema = SCHEMA(Group,
    FIELD(Group, name, "name"),
    OBJECT_FIELD(Group, after_recording, "afterRecording", command_schema));
// clang-format on

bool session_is_in_group(const Session *session, const char *name) {
    return session->group.name && streq(session->group.name, name);
}

bool sessions_share_group(const Session *a, const Session *b) {
    return a->tracee.owner.uid == b->tracee.owner.uid && b->group.name &&
           session_is_in_group(a, b->group.name);
}

static Totals *totals_of(Sessions *sessions, uid_t uid) {
    Totals *totals;

    LL_SEARCH_SCALAR(sessions->totals, totals, owner, uid);
    if (!totals && (totals = calloc(1, sizeof(*totals)))) {
        totals->owner = uid;
        LL_PREPEND(sessions->totals, totals);
    }
    return totals;
}

int session_new(Sessions *sessions, const Credentials *owner, AttachRequest *request,
                const Group *group, Target *target, Session **ret, Error *error) {
    Account *account = quota_account(sessions->quota, owner->uid);
    _cleanup_(charge_release) Charge charge = charge_of(account, RESOURCE_SESSIONS);

    int r = account ? charge_add(&charge, 1, error) : error_oom(error);
    if (r < 0)
        return r;

    _cleanup_free_ Session *session = calloc(1, sizeof(*session) + sessions->observed_bytes);
    Totals *totals = totals_of(sessions, owner->uid);
    if (!session || !totals || schema_copy(&credentials_schema, owner, &session->tracee.owner) < 0)
        return error_oom(error);
    if (group && schema_copy(&group_schema, group, &session->group) < 0) {
        credentials_clear(&session->tracee.owner);
        return error_oom(error);
    }

    Tracee *tracee = &session->tracee;
    tracee->employer = (Employer){sessions->spawner, account, &tracee->owner};
    tracee->subject = (LogSubject){request->name, target->pid, owner->uid};
    tracee->request = TAKE_STRUCT(*request);
    tracee->target = TAKE(*target, TARGET_NONE);
    tracee->started = clock_read_all();
    session->threads.lane = (Lane){sessions->jobs, POOL_RINGS, owner->uid};
    session->inspector.lane = (Lane){sessions->jobs, POOL_FILES, owner->uid};
    session->code =
        (Code){sessions->images, .map.memory = charge_of(account, RESOURCE_SNAPSHOT_MEMORY),
               .perf_map_home.fd = -1, .root_fd = -1};
    session->sessions = sessions;
    session->charge = TAKE_STRUCT(charge);
    session->totals = totals;
    session->refs = 1;
    sessions->unfreed++;
    target_read_name(&tracee->target, tracee->target.pid, &session->process_name);
    DL_APPEND(sessions->list, session);
    *ret = TAKE_PTR(session);
    return 0;
}

/* Nothing else refers to the session by now. */
static int release_resources(void *state, _unused_ Error *error) {
    Session *session = state;
    Tracee *tracee = &session->tracee;

    saved_sessions_remove(session->sessions->saved, &session->saved_name);
    NOTIFY(session->sessions, close, session);
    thread_table_clear(&session->threads);
    history_close(tracee->history);
    engines_clear(&tracee->engines);
    code_clear(&session->code);
    target_close(&tracee->target);
    charge_release(&session->charge);
    if (account_used(tracee->employer.account, RESOURCE_SESSIONS) == 0) {
        spawner_end_kept(tracee->employer.spawner, credentials_for_parsing(&tracee->owner)->uid);
        ring_free_spare_copy();
        malloc_trim(0);
    }
    return 0;
}

static void free_session(void *state, int result, _unused_ const Error *error) {
    Session *session = state;

    session->sessions->unfreed--;
    if (session->on_ended)
        session->on_ended(session->ended_context, session);
    if (result < 0)
        return; /* There was no memory for the job, so its rings are still open. */

    ARRAY_FOREACH(gap, &session->gaps)
        manifest_gap_clear(gap);
    array_clear(&session->gaps);
    recordings_reply_clear(&(RecordingsReply){session->recordings});
    array_clear(&session->sideband);
    mappings_clear(&session->inspector.news.mappings);
    charge_release(&session->inspector.news.memory);
    array_clear(&session->inspector.silent);
    manifest_death_clear(&session->death);
    strings_clear(&session->notes);
    credentials_clear(&session->tracee.owner);
    attach_request_clear(&session->tracee.request);
    schema_clear(&group_schema, &session->group);
    free(session->tracee.unit);
    free(session->tracee.cgroup);
    free(session);
}

Session *session_ref(Session *session) {
    session->refs++;
    return session;
}

void session_unref(Session *session) {
    static const JobType closing = {.run = release_resources, .finish = free_session};

    if (--session->refs > 0)
        return;

    ARRAY_FOREACH(thread, &session->threads.open)
        sideband_unwatch(*thread);
    if (session->tracee.history)
        history_listen(session->tracee.history, NULL, NULL);
    sd_event_source_disable_unref(session->exit_source);
    sd_event_source_disable_unref(session->grace_timer);
    sd_event_source_disable_unref(session->inspector.timer);
    job_submit(session->sessions->jobs, POOL_FILES, session->tracee.owner.uid, &closing, session);
}

static int on_grace_over(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    session_end(context, "the grace period is over", NULL, NULL);
    return 0;
}

void session_check_exit(Session *session) {
    if (session->phase != PHASE_RECORDING || !target_has_exited(&session->tracee.target))
        return;

    uint64_t grace_ns = session->sessions->config->grace_period_ns;
    Error message;

    session->phase = PHASE_EXITED;
    session->exit_ns = clock_ns(RECORDING_CLOCK);
    session->death = session_find_death(session);
    history_note_exit(session->tracee.history, session->exit_ns);
    error_format(&message, 0, "process %d has exited; it can be snapshotted for another %s",
                 session->tracee.target.pid, format_duration(grace_ns).text);
    session_announce(session, WATCH_EXITED, NULL, message.text);
    NOTIFY(session->sessions, exit, session);

    if (sd_event_add_time_relative(session->sessions->event, &session->grace_timer, CLOCK_MONOTONIC,
                                   grace_ns / NS_PER_US, 10 * NS_PER_MS / NS_PER_US, on_grace_over,
                                   session) < 0)
        log_about(&session->tracee.subject, LOG_WARNING,
                  "no timer: the session lasts until it is stopped");
}

static int on_process_exit(sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                           void *context) {
    session_check_exit(context);
    return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

static int on_earlier_exit(_unused_ sd_event_source *source, void *session) {
    session_check_exit(session);
    return 0;
}

int session_begin(Session *session) {
    sd_event *event = session->sessions->event;
    int pidfd = session->tracee.target.pidfd;
    Error message;

    int r = pidfd < 0 ? sd_event_add_defer(event, &session->exit_source, on_earlier_exit, session)
                      : sd_event_add_io(event, &session->exit_source, pidfd, EPOLLIN,
                                        on_process_exit, session);
    if (r < 0)
        return r;

    session->phase = PHASE_RECORDING;
    session->sessions->live_totals_expire_ns = 0;
    sideband_listen(session);
    error_format(&message, 0, "recording process %d for uid %u", session->tracee.target.pid,
                 session->tracee.owner.uid);
    session_announce(session, WATCH_ATTACHED, NULL, message.text);
    return 0;
}

void session_end(Session *session, const char *why, SessionEnded *on_ended, void *context) {
    if (session->phase == PHASE_ENDED) {
        if (on_ended)
            on_ended(context, session);
        return;
    }
    if (session->phase != PHASE_ATTACHING) {
        session_announce(session, WATCH_STOPPED, NULL, why);
        session->totals->lost_events += history_status(session->tracee.history).lost_events;
    }

    session->phase = PHASE_ENDED;
    session->sessions->live_totals_expire_ns = 0;
    NOTIFY(session->sessions, end, session);
    session->on_ended = on_ended;
    session->ended_context = context;
    DL_DELETE(session->sessions->list, session);
    session_unref(session);
}

void session_take_failure(Session *session, const char *prefix, const Error *error) {
    Error message;

    error_format(&message, 0, "stopped: %s", error->text);
    if (session->tracee.revoked)
        session_end(session, message.text, NULL, NULL);
    else
        log_about(&session->tracee.subject, LOG_WARNING, "%s%s", prefix, error->text);
}

int session_describe_state(Session *session, SessionInfo *info) {
    HistoryStatus history = history_status(session->tracee.history);
    uint64_t end_ns = session->exit_ns ?: clock_ns(RECORDING_CLOCK);
    int r = 0;

    info->state = session->exit_ns ? SESSION_EXITED : SESSION_RECORDING;
    info->snapshots = session->snapshots;
    info->memory_bytes = history.memory_bytes;
    info->history_ns = end_ns - MIN(end_ns, history.whole_from_ns);
    info->lost_events = history.lost_events;
    info->threads = session->tracee.has_thread_rings || session->exit_ns ? 0 : history.threads;
    ARRAY_FOREACH(thread, &session->threads.open)
        info->threads += !(*thread)->end_ns;
    NOTIFY(session->sessions, describe, session, info, &r);
    return r;
}

int session_describe(Session *session, SessionInfo *ret) {
    _cleanup_(strings_clear) Strings engines = {0};

    if (engines_list_names(&session->tracee.engines, &engines) < 0)
        return -ENOMEM;

    SessionInfo borrowed = {
        .name = session->tracee.request.name,
        .pid = session->tracee.target.pid,
        .process = (char *)session->process_name.text,
        .unit = session->tracee.unit,
        .group = session->group.name,
        .owner = session->tracee.owner.uid,
        .engines = engines,
        .labels = session->tracee.request.labels,
    };
    int r = schema_copy(&session_info_schema, &borrowed, ret);
    return r < 0 ? r : session_describe_state(session, ret);
}

void session_announce(Session *session, WatchKind kind, const RecordingInfo *recording,
                      const char *message) {
    _cleanup_(session_info_clear) SessionInfo info = {0};

    if (recording)
        log_about(&session->tracee.subject, LOG_INFO, "wrote %s (%s)", recording->path,
                  recording->reason);
    else
        log_about(&session->tracee.subject, LOG_INFO, "%s", message);
    if (session_describe(session, &info) >= 0)
        NOTIFY(session->sessions, announce,
               &(WatchReply){kind, info, recording ? *recording : (RecordingInfo){0},
                             (char *)message});
}

void session_notice(Session *session, const char *format, ...) {
    Error message;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message.text, sizeof(message.text), format, arguments);
    va_end(arguments);
    session_announce(session, WATCH_NOTICE, NULL, message.text);
}

void session_add_gap(Session *session, ManifestGap gap) {
    ManifestGap copy = {0};

    session->totals->losses += gap_is_loss(gap.kind);
    if (ARRAY_RESERVE_BOUNDED(&session->gaps, MAX_GAPS, manifest_gap_clear) >= 0 &&
        schema_copy(&manifest_gap_schema, &gap, &copy) >= 0)
        session->gaps.items[session->gaps.count++] = copy;
}
