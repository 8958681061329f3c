#include "daemon/engine/pt/fitness.h"

#include <stdatomic.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/engine/pt/contents.h"
#include "daemon/ring/ring.h"

/* Enough that the PSB with which an event starts is still there at the end. */
#define TRIAL_RING_BYTES (32 * KIB)

static atomic_bool proven;

static int trace_a_moment(const PtPmu *pmu, Buffer *trace, Error *error) {
    PtSettings settings =
        pt_pmu_settings(pmu, pt_pmu_best_timing(pmu, TIMING_HIGH), TRIAL_RING_BYTES, false);
    _cleanup_(ring_close) Ring ring = {0};

    int r = ring_open(RING_AUX, pt_pmu_event(pmu, &settings), TRIAL_RING_BYTES, &(RingRequest){0},
                      &ring, error);
    if (r < 0)
        return r;
    if (ring_copy_prepare(&ring, trace) < 0)
        return error_oom(error);

    /* The way back from one system call and into the next is code enough. */
    ring_enable(&ring);
    ring_freeze(&ring);
    ring_copy(&ring, trace);
    return 0;
}

static const char *likely_cause(void) {
    if (cpu_is_virtual())
        return "the hypervisor advertises PT without providing it";
    if (access("/sys/module/kvm_intel", F_OK) == 0)
        return "kvm_intel is loaded, and Broadwell cannot trace while VMX is on; stop all virtual "
               "machines and unload it, or load it with enable_virt_at_load=0";
    return "a hypervisor other than KVM may have turned VMX on, or the firmware or a hardware "
           "debugger may hold PT";
}

int pt_try(const PtPmu *pmu, Error *error) {
    _cleanup_(array_clear) Buffer trace = {0};

    int r = trace_a_moment(pmu, &trace, error);
    if (r >= 0 && !pt_first_psb(buffer_bytes(&trace)))
        r = error_set(error, -EOPNOTSUPP, "the PT event opens, but the CPU writes no trace: %s",
                      likely_cause());
    proven = r >= 0;
    return r;
}

int pt_try_unless_proven(const PtPmu *pmu, Error *error) {
    return proven ? 0 : pt_try(pmu, error);
}

/* The links are read and not followed. A file's would begin with a slash. */
bool process_runs_kvm_guests(int proc_fd) {
    _cleanup_(closedirp) DIR *fds = opendir_at(proc_fd, "fd");

    for (const char *name; fds && (name = dir_next(fds));) {
        char link[32] = "";

        if (readlinkat(dirfd(fds), name, link, sizeof(link) - 1) > 0 &&
            (streq(link, "anon_inode:kvm-vm") || skip_prefix(link, "anon_inode:kvm-vcpu")))
            return true;
    }
    return false;
}
