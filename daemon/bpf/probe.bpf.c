/* Runs in the kernel at each hit of a probe, and appends a RawHit to a ring. */
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>

#include <bpf/bpf_helpers.h>

#include "daemon/bpf/probe-hits.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, HIT_RING_BYTES);
} hits SEC(".maps");

/* The daemon maps these, and sets all but the last. */
__u64 pid_namespace_device, pid_namespace_inode;
__u64 reads_goroutines;
__u64 wake_from_ns;
__u64 losses;

static __always_inline __u64 read_user_word(__u64 address) {
    __u64 word = 0;

    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

/* As the daemon numbers them, if the task is in its PID namespace; else as the host does. */
static __always_inline void identify_task(RawHit *hit) {
    struct bpf_pidns_info ids;

    if (bpf_get_ns_current_pid_tgid(pid_namespace_device, pid_namespace_inode, &ids, sizeof(ids))) {
        __u64 both = bpf_get_current_pid_tgid();

        ids = (struct bpf_pidns_info){.pid = (__u32)both, .tgid = both >> 32};
    }
    hit->tid = (__s32)ids.pid;
    hit->pid = (__s32)ids.tgid;
}

/* Returns 0, which tells the perf event to write no sample of its own. */
static __always_inline int report(const volatile struct pt_regs *registers, __u64 hardware) {
    RawHit *hit = bpf_ringbuf_reserve(&hits, sizeof(*hit), 0);

    if (!hit) {
        __sync_fetch_and_add(&losses, 1);
        return 0;
    }
    hit->time_ns = bpf_ktime_get_ns();
    identify_task(hit);
    hit->hardware = hardware;
    hit->ip = registers->rip;
    hit->sp = registers->rsp;
    hit->stack_top = read_user_word(hit->sp);
    hit->goroutine = registers->r14;
    hit->stack_base = reads_goroutines ? read_user_word(hit->goroutine + GO_STACK_BASE_OFFSET) : 0;
    hit->registers[HIT_DI] = registers->rdi;
    hit->registers[HIT_SI] = registers->rsi;
    hit->registers[HIT_DX] = registers->rdx;
    hit->registers[HIT_CX] = registers->rcx;
    hit->registers[HIT_R8] = registers->r8;
    hit->registers[HIT_R9] = registers->r9;
    hit->registers[HIT_AX] = registers->rax;
    hit->registers[HIT_BX] = registers->rbx;
    bpf_ringbuf_submit(hit, hit->time_ns < wake_from_ns ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP);
    return 0;
}

SEC("uprobe")
int on_uprobe(struct pt_regs *registers) {
    return report(registers, 0);
}

SEC("perf_event")
int on_breakpoint(struct bpf_perf_event_data *event) {
    return report(&event->regs, 1);
}

/* The kernel lets only programs that declare this licence read user memory. */
char licence[] SEC("license") = "GPL";
