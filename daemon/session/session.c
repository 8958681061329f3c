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

void session_tell_group(const Session *session) {
    if (session->group.name)
        session->sessions->on_group_change(session->sessions->units);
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

    _cleanup_free_ Session *session = calloc(1, sizeof(*session));
    Totals *totals = totals_of(sessions, owner->uid);
    if (!session || !totals || schema_copy(&credentials_schema, owner, &session->owner) < 0)
        return error_oom(error);
    if (group && schema_copy(&group_schema, group, &session->group) < 0) {
        credentials_clear(&session->owner);
        return error_oom(error);
    }

    session->account = account;
    session->charge = TAKE_STRUCT(charge);
    session->sessions = sessions;
    session->subject = (LogSubject){request->name, target->pid, owner->uid};
    session->request = TAKE_STRUCT(*request);
    session->target = TAKE(*target, TARGET_NONE);
    session->started = clock_read_all();
    session->totals = totals;
    session->refs = 1;
    session->ring_lane = (Lane){sessions->ring_pool, owner->uid};
    session->worker_lane = (Lane){sessions->worker_pool, owner->uid};
    session->jit_code = JIT_CODE_NONE;
    session->perf_map_home.fd = -1;
    session->root_fd = -1;
    target_read_name(&session->target, session->target.pid, &session->process_name);
    DL_APPEND(sessions->list, session);
    *ret = TAKE_PTR(session);
    return 0;
}

static void release_resources(Job *job) {
    Session *session = CONTAINER_OF(job, Session, closing);

    saved_sessions_remove(session->sessions->saved, &session->saved_name);
    triggers_clear(&session->triggers);
    engines_clear(&session->engines);
    threads_clear(&session->threads);
    histories_clear(&session->retired);
    code_map_clear(&session->code);
    jit_code_clear(&session->jit_code);
    closep(&session->perf_map_home.fd);
    closep(&session->root_fd);
    target_close(&session->target);
    charge_release(&session->charge);
    if (account_used(session->account, RESOURCE_SESSIONS) == 0)
        malloc_trim(0);
}

static void free_session(Job *job) {
    Session *session = CONTAINER_OF(job, Session, closing);

    if (session->on_ended)
        session->on_ended(session->ended_context, session);

    ARRAY_FOREACH(gap, &session->gaps)
        manifest_gap_clear(gap);
    array_clear(&session->gaps);
    recordings_reply_clear(&(RecordingsReply){session->recordings});
    array_clear(&session->sideband);
    array_clear(&session->skipped);
    array_clear(&session->births);
    mappings_clear(&session->recorded);
    strings_clear(&session->notes);
    credentials_clear(&session->owner);
    attach_request_clear(&session->request);
    schema_clear(&group_schema, &session->group);
    free(session->unit);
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

    ARRAY_FOREACH(thread, &session->threads)
        sideband_unwatch(*thread);
    sd_event_source_disable_unref(session->exit_source);
    sd_event_source_disable_unref(session->grace_timer);
    sd_event_source_disable_unref(session->inspection_timer);
    pool_submit(session->sessions->ring_pool, session->owner.uid, &session->closing, &closing);
}

static int on_grace_over(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    session_end(context, "the grace period is over", NULL, NULL);
    return 0;
}

void session_check_exit(Session *session) {
    if (session->phase != PHASE_RECORDING || !target_has_exited(&session->target))
        return;

    uint64_t grace_ns = session->sessions->config->grace_period_ns;
    Error message;

    session->phase = PHASE_EXITED;
    session->exit_ns = clock_ns(RECORDING_CLOCK);
    error_format(&message, 0, "process %d has exited; it can be snapshotted for another %s",
                 session->target.pid, format_duration(grace_ns).text);
    session_announce(session, WATCH_EXITED, NULL, message.text);
    triggers_on_exit(session);
    session_tell_group(session);

    if (sd_event_add_time_relative(session->sessions->event, &session->grace_timer, CLOCK_MONOTONIC,
                                   grace_ns / NS_PER_US, 10 * NS_PER_MS / NS_PER_US, on_grace_over,
                                   session) < 0)
        log_about(&session->subject, LOG_WARNING,
                  "no timer: the session lasts until it is stopped");
}

static int on_process_exit(sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                           void *context) {
    session_check_exit(context);
    return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

int session_begin(Session *session) {
    Error message;

    int r = sd_event_add_io(session->sessions->event, &session->exit_source, session->target.pidfd,
                            EPOLLIN, on_process_exit, session);
    if (r < 0)
        return r;

    session->phase = PHASE_RECORDING;
    error_format(&message, 0, "recording process %d for uid %u", session->target.pid,
                 session->owner.uid);
    session_announce(session, WATCH_ATTACHED, NULL, message.text);
    return 0;
}

void session_end(Session *session, const char *why, SessionEnded *on_ended, void *context) {
    if (session->phase == PHASE_ENDED) {
        if (on_ended)
            on_ended(context, session);
        return;
    }
    if (session->phase != PHASE_ATTACHING)
        session_announce(session, WATCH_STOPPED, NULL, why);

    session->phase = PHASE_ENDED;
    triggers_on_end(session);
    session->totals->suppressed += session->triggers.suppressed;
    session->on_ended = on_ended;
    session->ended_context = context;
    DL_DELETE(session->sessions->list, session);
    session_unref(session);
}

void session_revoke(Session *session, const Error *why) {
    Error message;

    session->revoked = true;
    error_format(&message, 0, "stopped: %s", why->text);
    session_end(session, message.text, NULL, NULL);
}

int session_describe(const Session *session, SessionInfo *ret) {
    _cleanup_(strings_clear) Strings engines = {0};

    if (engines_list_names(&session->engines, &engines) < 0)
        return -ENOMEM;

    SessionInfo borrowed = {
        .name = session->request.name,
        .pid = session->target.pid,
        .process = (char *)session->process_name.text,
        .unit = session->unit,
        .group = session->group.name,
        .owner = session->owner.uid,
        .state = session->exit_ns ? SESSION_EXITED : SESSION_RECORDING,
        .engines = engines,
        .snapshots = session->snapshots,
        .suppressed = session->triggers.suppressed,
        .labels = session->request.labels,
    };
    ARRAY_FOREACH(thread, &session->threads)
        borrowed.threads += !(*thread)->end_ns;
    return schema_copy(&session_info_schema, &borrowed, ret) < 0 ? -ENOMEM
                                                                 : triggers_describe(session, ret);
}

void session_announce(const Session *session, WatchKind kind, const RecordingInfo *recording,
                      const char *message) {
    const Sessions *sessions = session->sessions;

    if (recording)
        log_about(&session->subject, LOG_INFO, "wrote %s (%s)", recording->path, recording->reason);
    else
        log_about(&session->subject, LOG_INFO, "%s", message);
    if (sessions->listener)
        sessions->listener(sessions->listener_context, session, kind, recording, message);
}

void session_notice(const Session *session, const char *format, ...) {
    Error message;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message.text, sizeof(message.text), format, arguments);
    va_end(arguments);
    session_announce(session, WATCH_NOTICE, NULL, message.text);
}

void session_add_gap(Session *session, ManifestGap gap) {
    ManifestGap copy = {0};

    session->totals->losses += gap.kind != GAP_PT_PAUSED;
    if (session->gaps.count == MAX_GAPS) {
        manifest_gap_clear(&session->gaps.items[0]);
        ARRAY_REMOVE(&session->gaps, 0, 1);
    }
    if (ARRAY_RESERVE(&session->gaps, 1) >= 0 &&
        schema_copy(&manifest_gap_schema, &gap, &copy) >= 0)
        session->gaps.items[session->gaps.count++] = copy;
}
