/*
 * --on-exit. Only a process's parent is sure to learn how it ended, so there are three ways: /proc
 * while it is a zombie; its pidfd once it is not, from Linux 6.15; and a kprobe before that.
 */
#include <asm/perf_regs.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "common/io.h"
#include "daemon/trigger/trigger.h"
#include "proto/perf-record.h"

/* The kernel's struct pidfd_info, which Debian 12's headers lack. */
typedef struct PidfdInfo {
    uint64_t mask;
    uint8_t others[52];
    int32_t status;
} PidfdInfo;

#define PIDFD_GET_INFO_REQUEST _IOWR(0xFF, 11, PidfdInfo)
enum { PIDFD_INFO_HAS_STATUS = 1 << 3 };

/* When a process ends, each of its threads calls do_exit() with its status. */
void trigger_prepare_exit(Triggers *triggers) {
    int64_t type;
    Error ignored;

    if (read_number_at(AT_FDCWD, "/sys/bus/event_source/devices/kprobe/type", 10, &type) < 0)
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

/* It is the last field. */
static int status_from_proc(const Session *session) {
    _cleanup_free_ char *stat = NULL;

    if (read_text_at(session->tracee.target.proc_fd, "stat", 4 * KIB, &stat) < 0 ||
        !strrchr(stat, ' '))
        return -ENODATA;

    /* Whoever may not look is shown zeros, and only root may look at every zombie. */
    int status = (int)strtol(strrchr(stat, ' '), NULL, 10);
    return status != 0 || geteuid() == 0 ? status : -ENODATA;
}

static int status_from_pidfd(const Session *session) {
    PidfdInfo info = {PIDFD_INFO_HAS_STATUS};

    if (ioctl(session->tracee.target.pidfd, PIDFD_GET_INFO_REQUEST, &info) < 0 ||
        !(info.mask & PIDFD_INFO_HAS_STATUS))
        return -ENODATA;
    return info.status;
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
    trigger_fire(triggers, &(SnapshotCause){reason.text, .trigger = *hit});
}

static int on_interval_over(_unused_ sd_event_source *source, _unused_ uint64_t now,
                            void *context) {
    fire(context);
    return 0;
}

/* The rings keep still now, so this hit can wait for --min-interval instead of being lost to it. */
void trigger_fire_exit(Triggers *triggers) {
    const Session *session = triggers->session;
    uint64_t allowed_ns = trigger_allowed_from(triggers);

    int status = status_from_proc(session);
    status = status < 0 ? status_from_pidfd(session) : status;
    status = status < 0 ? status_from_probe(triggers) : status;
    triggers->exit = (ManifestTrigger){
        .kind = TRIGGER_EXIT,
        .time_ns = session->exit_ns,
        .status_known = status >= 0,
        .exit_code = status >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 0,
        .signal = status >= 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0,
    };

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
