/* --on-exit and --on-crash. Without the hooks, a kprobe makes sure that they learn the status. */
#include <asm/perf_regs.h>

#include "common/io.h"
#include "daemon/trigger/trigger.h"
#include "proto/perf-record.h"

/* When a process ends, each of its threads calls do_exit() with its status. */
void trigger_prepare_exit(Triggers *triggers) {
    int64_t type;
    Error ignored;

    if (history_is_hooked(triggers->session->tracee.history) ||
        read_number_at(AT_FDCWD, "/sys/bus/event_source/devices/kprobe/type", 10, &type) < 0)
        return;

    struct perf_event_attr attr = {
        .type = (uint32_t)type,
        .kprobe_func = (uintptr_t) "do_exit",
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_REGS_INTR,
        .sample_regs_intr = UINT64_C(1) << PERF_REG_X86_DI,
    };
    ring_open(RING_DRAINED, attr, RING_MIN_BYTES,
              &(RingRequest){triggers->session->tracee.target.pid}, &triggers->exit_probe,
              &ignored);
    ring_enable(&triggers->exit_probe);
}

/* A main thread that left well ahead of the others tells nothing of the process. */
static int status_from_probe(const Triggers *triggers) {
    _cleanup_(array_clear) Buffer records = {0};
    PerfRecord record;
    bool was_full;

    ring_drain(&triggers->exit_probe, &records, &was_full);
    Cursor cursor = cursor_over(buffer_bytes(&records));
    if (perf_record_next(&cursor, &record) <= 0 || record.type != PERF_RECORD_SAMPLE)
        return -ENODATA;

    struct {
        uint64_t task, time_ns, abi, status;
    } sample;
    cursor = cursor_over(record.body);
    cursor_read(&cursor, &sample, sizeof(sample));
    if (cursor.failed ||
        (sample.status == 0 && sample.time_ns + NS_PER_S < triggers->session->exit_ns))
        return -ENODATA;
    return (int)(sample.status & 0xffff);
}

static void fire(Triggers *triggers) {
    const ManifestTrigger *hit = &triggers->exit;
    Error reason;

    if (!hit->status_known)
        error_format(&reason, 0, "the process ended");
    else if (hit->signal)
        error_format(&reason, 0, "killed by signal %d (%s)", hit->signal,
                     sigdescr_np(hit->signal) ?: "real-time");
    else
        error_format(&reason, 0, "exit code %d", hit->exit_code);
    trigger_fire(triggers, &(SnapshotCause){{reason.text}, *hit});
}

static int on_interval_over(_unused_ sd_event_source *source, _unused_ uint64_t now,
                            void *context) {
    fire(context);
    return 0;
}

/* The rings keep still now, so this hit can wait for --min-interval instead of being lost to it. */
void trigger_fire_exit(Triggers *triggers) {
    Session *session = triggers->session;
    const ManifestDeath *death = &session->death;
    uint64_t allowed_ns = trigger_allowed_from(triggers);

    int status = death->status_known ? -1 : status_from_probe(triggers);
    if (status >= 0)
        session->death = death_of_status(status);

    /* An end that may have been a crash is better recorded than missed. */
    bool crashed =
        session->tracee.request.on_crash && (death_is_crash(death) || !death->status_known);
    if (!crashed && !session->tracee.request.on_exit)
        return;

    triggers->exit = (ManifestTrigger){
        crashed ? TRIGGER_CRASH : TRIGGER_EXIT, death->tid,       session->exit_ns,
        .status_known = death->status_known,    death->exit_code, death->signal};
    if (allowed_ns == UINT64_MAX) {
        trigger_suppress(triggers, 1);
        return;
    }

    uint64_t wait_ns = MIN(MAX(allowed_ns, session->exit_ns) - session->exit_ns,
                           session->sessions->config->grace_period_ns / 2);
    if (wait_ns == 0 ||
        sd_event_add_time_relative(session->sessions->event, &triggers->exit_timer, CLOCK_MONOTONIC,
                                   wait_ns / NS_PER_US, 1, on_interval_over, triggers) < 0)
        fire(triggers);
}
