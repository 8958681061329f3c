#include "daemon/trigger/reporter.h"

#include <bpf/bpf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/user.h>

/* Calls take R1 to R5 and return R0. The others outlast a call. */
enum { R0, R1, R2, R3, R4, REGISTERS = 6, HIT, STATE };

// clang-format off
#define SET(to, value)            {BPF_ALU64 | BPF_MOV | BPF_K, to, .imm = (value)}
#define MOVE(to, from)            {BPF_ALU64 | BPF_MOV | BPF_X, to, from}
#define ADD(to, value)            {BPF_ALU64 | BPF_ADD | BPF_K, to, .imm = (value)}
#define LOAD(to, base, offset)    {BPF_LDX | BPF_MEM | BPF_DW, to, base, offset}
#define STORE(base, offset, from) {BPF_STX | BPF_MEM | BPF_DW, base, from, offset}
#define COUNT(base, offset, from) {BPF_STX | BPF_ATOMIC | BPF_DW, base, from, offset, BPF_ADD}
#define SKIP_IF_ZERO(reg, n)      {BPF_JMP | BPF_JEQ | BPF_K, reg, .off = (n)}
#define SKIP_UNLESS_ZERO(reg, n)  {BPF_JMP | BPF_JNE | BPF_K, reg, .off = (n)}
#define SKIP_IF_BELOW(a, b, n)    {BPF_JMP | BPF_JLT | BPF_X, a, b, n}
#define CALL(helper)              {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##helper}
#define RETURN_ZERO               SET(R0, 0), {BPF_JMP | BPF_EXIT}
#define SET_WIDE(to, kind, value) {BPF_LD | BPF_IMM | BPF_DW, to, kind, .imm = (int32_t)(value)}, \
                                  {.imm = (int32_t)((uint64_t)(value) >> 32)}

#define IN_HIT(member)            offsetof(ProbeHit, member)
#define REGISTER(name)            offsetof(struct user_regs_struct, name)
#define COPY(member, offset)      LOAD(R1, REGISTERS, offset), STORE(HIT, IN_HIT(member), R1)
#define READ_USER(member)         MOVE(R1, HIT), ADD(R1, IN_HIT(member)), SET(R2, sizeof(uint64_t)), \
                                  CALL(probe_read_user) /* From the address in R3. */
// clang-format on

int reporter_load(int ring_fd, int state_fd, ProbeRole role, bool go) {
    static const int16_t conventions[][PROBE_ARGUMENTS] = {
        {REGISTER(rdi), REGISTER(rsi), REGISTER(rdx), REGISTER(rcx), REGISTER(r8), REGISTER(r9)},
        {REGISTER(rax), REGISTER(rbx), REGISTER(rcx), REGISTER(rdi), REGISTER(rsi), REGISTER(r8)},
    };
    const int16_t *arguments = conventions[go];
    struct stat pids = {0};

    stat("/proc/self/ns/pid", &pids);
    uint64_t pids_device =
        major(pids.st_dev) << 20 | minor(pids.st_dev); /* As the kernel has it. */

    // clang-format off
    const struct bpf_insn program[] = {
        MOVE(REGISTERS, R1),
        SET_WIDE(STATE, BPF_PSEUDO_MAP_VALUE, state_fd),

        SET_WIDE(R1, BPF_PSEUDO_MAP_FD, ring_fd), SET(R2, sizeof(ProbeHit)), SET(R3, 0),
        CALL(ringbuf_reserve),
        SKIP_UNLESS_ZERO(R0, 4),
            SET(R1, 1), COUNT(STATE, offsetof(ReporterState, losses), R1),
            RETURN_ZERO,
        MOVE(HIT, R0),

        CALL(ktime_get_ns), STORE(HIT, IN_HIT(time_ns), R0),
        SET(R1, role), STORE(HIT, IN_HIT(role), R1),
        COPY(ip, REGISTER(rip)),
        COPY(sp, REGISTER(rsp)),
        COPY(arguments[0], arguments[0]), COPY(arguments[1], arguments[1]),
        COPY(arguments[2], arguments[2]), COPY(arguments[3], arguments[3]),
        COPY(arguments[4], arguments[4]), COPY(arguments[5], arguments[5]),
        LOAD(R3, REGISTERS, REGISTER(rsp)), READ_USER(stack_top),

        /* The first knows only tasks of the daemon's own PID namespace; the second, the host's ids. */
        SET_WIDE(R1, 0, pids_device), SET_WIDE(R2, 0, pids.st_ino),
        MOVE(R3, HIT), ADD(R3, IN_HIT(tid)), SET(R4, sizeof(struct bpf_pidns_info)),
        CALL(get_ns_current_pid_tgid),
        SKIP_IF_ZERO(R0, 2),
            CALL(get_current_pid_tgid), STORE(HIT, IN_HIT(tid), R0),

        go ? (struct bpf_insn)LOAD(R3, REGISTERS, REGISTER(r14)) : (struct bpf_insn)SET(R3, 0),
        STORE(HIT, IN_HIT(goroutine), R3), STORE(HIT, IN_HIT(stack_base), R3),
        SKIP_IF_ZERO(R3, 5),
            ADD(R3, GO_STACK_BASE_OFFSET), READ_USER(stack_base),

        SET(R2, BPF_RB_NO_WAKEUP),
        LOAD(R3, HIT, IN_HIT(time_ns)), LOAD(R4, STATE, offsetof(ReporterState, wake_from_ns)),
        SKIP_IF_BELOW(R3, R4, 1),
            SET(R2, BPF_RB_FORCE_WAKEUP),
        MOVE(R1, HIT), CALL(ringbuf_submit),
        RETURN_ZERO,
    };
    // clang-format on

    /* The kernel lets only programs that declare this licence read user memory. */
    return bpf_prog_load(BPF_PROG_TYPE_KPROBE, "pttrace", "GPL", program, ELEMENTSOF(program),
                         NULL);
}
