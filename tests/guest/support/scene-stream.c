#include "tests/guest/support/scene-stream.h"

#include <intel-pt.h>
#include <x86intrin.h>

#include "client/decode/pt/pt-instruction.h"
#include "common/io.h"

#define STEP_SLOT UINT64_C(0x7fffffffe000) /* Where the kernel runs a probed instruction. */

enum {
    STREAM_BYTES = 1024,
    BUS_RATIO = 26,
    TICKS_PER_CRYSTAL = 108,
    STATIC_BASE = 0x400000,
    OPCODE_INT3 = 0xcc,
    LONGEST_INSTRUCTION = 15,
};

typedef struct Cpu {
    pid_t pid;
    const FakeptState *device;
    struct pt_encoder *encoder;
    uint64_t crystal;
    bool tracing;
} Cpu;

static void put(Cpu *cpu, struct pt_packet packet) {
    if (pt_enc_next(cpu->encoder, &packet) < 0)
        cr_assert_fail("cannot encode a packet of type %d", packet.type);
}

static void put_ip(Cpu *cpu, enum pt_packet_type type, uint64_t ip) {
    put(cpu, (struct pt_packet){type, .payload.ip = {ip ? pt_ipc_full : pt_ipc_suppressed, ip}});
}

static void put_mtc(Cpu *cpu) {
    unsigned period = (cpu->device->config & FAKEPT_MTC_PERIOD) >> __builtin_ctz(FAKEPT_MTC_PERIOD);

    cpu->crystal += 1U << period;
    if (cpu->device->config & FAKEPT_MTC)
        put(cpu, (struct pt_packet){ppt_mtc, .payload.mtc.ctc = (uint8_t)(cpu->crystal >> period)});
}

static bool passes_filter(const Cpu *cpu, uint64_t ip) {
    for (size_t i = 0; i < FAKEPT_MAX_RANGES; i++)
        if (ip - cpu->device->ranges[i].start < cpu->device->ranges[i].size)
            return true;
    return cpu->device->ranges[0].size == 0;
}

static void put_psb(Cpu *cpu, uint64_t next_ip) {
    uint64_t tsc = __rdtsc();

    cpu->crystal = tsc / TICKS_PER_CRYSTAL;
    put(cpu, (struct pt_packet){ppt_psb});
    put(cpu, (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}});
    if (passes_filter(cpu, next_ip))
        put_ip(cpu, ppt_fup, next_ip); /* Erratum BDM70 */
    put(cpu, (struct pt_packet){ppt_tsc, .payload.tsc = {tsc}});
    if (cpu->device->config & FAKEPT_MTC)
        put(cpu, (struct pt_packet){
                     ppt_tma, .payload.tma = {(uint16_t)cpu->crystal, tsc % TICKS_PER_CRYSTAL}});
    put(cpu, (struct pt_packet){ppt_cbr, .payload.cbr = {BUS_RATIO}});
    put(cpu, (struct pt_packet){ppt_psbend});
}

/* A direct branch needs no packet, unless it crosses the filter's edge. */
static void go_to(Cpu *cpu, uint64_t ip, bool needs_packet) {
    bool was_tracing = TAKE(cpu->tracing, passes_filter(cpu, ip));

    if (was_tracing != cpu->tracing)
        put_ip(cpu, was_tracing ? ppt_tip_pgd : ppt_tip_pge, ip);
    else if (was_tracing && needs_packet)
        put_ip(cpu, ppt_tip, ip);
}

static void enter_kernel(Cpu *cpu, uint64_t ip) {
    if (TAKE(cpu->tracing, false)) {
        put_ip(cpu, ppt_fup, ip);
        put_ip(cpu, ppt_tip_pgd, 0);
    }
    put_mtc(cpu);
    put_mtc(cpu);
}

static Bytes read_code(const Cpu *cpu, const char *file, uint64_t offset, uint8_t *code) {
    _cleanup_close_ int fd = open(format("/proc/%d/%s", cpu->pid, file), O_RDONLY | O_CLOEXEC);
    ssize_t size = pread(fd, code, LONGEST_INSTRUCTION, (off_t)offset);

    if (size <= 0)
        cr_assert_fail("cannot read %#lx in %s of process %d", offset, file, cpu->pid);
    return (Bytes){code, (size_t)size};
}

/* The kernel emulates a probed call, and steps over any other instruction in a page of its own. */
static void hit_probe(Cpu *cpu, uint64_t ip, Instruction instruction, uint64_t next_ip) {
    enter_kernel(cpu, ip);
    if (instruction.kind != INSTRUCTION_CALL) {
        bool returns = instruction.kind == INSTRUCTION_RETURN;

        go_to(cpu, STEP_SLOT, false);
        if (returns)
            go_to(cpu, next_ip, true);
        enter_kernel(cpu, returns ? next_ip : STEP_SLOT + (instruction.next - ip));
    }
    go_to(cpu, next_ip, false);
}

/* Returns where the thread goes on, or 0 at the scene's own return, which is left undone. */
static uint64_t step(Cpu *cpu, uint64_t ip, uint64_t *return_address) {
    uint8_t bytes[LONGEST_INSTRUCTION];
    Bytes code = read_code(cpu, "mem", ip, bytes);
    bool probed = bytes[0] == OPCODE_INT3;
    Instruction instruction =
        instruction_decode(probed ? read_code(cpu, "exe", ip - STATIC_BASE, bytes) : code, ip);
    uint64_t next_ip = instruction.next;

    if (instruction.kind == INSTRUCTION_CALL)
        *return_address = TAKE(next_ip, instruction.target);
    else if (instruction.kind == INSTRUCTION_RETURN)
        next_ip = TAKE(*return_address, 0);
    else if (instruction.kind != INSTRUCTION_PLAIN)
        cr_assert_fail("the scene has a branch of kind %d at %#lx", instruction.kind, ip);

    if (next_ip == 0)
        enter_kernel(cpu, ip);
    else if (probed)
        hit_probe(cpu, ip, instruction, next_ip);
    else
        go_to(cpu, next_ip, instruction.kind == INSTRUCTION_RETURN);
    return next_ip;
}

Bytes stream_of_scene(pid_t pid, const Answer *answer) {
    const Scene *scene = &answer->scene;
    uint8_t *data = at_teardown(free, malloc(STREAM_BYTES));
    Cpu cpu = {
        pid, &answer->device,
        pt_alloc_encoder(&(struct pt_config){sizeof(struct pt_config), data, data + STREAM_BYTES})};
    uint64_t return_address = 0, size = 0;

    put_psb(&cpu, scene->entry);
    go_to(&cpu, scene->entry, false);
    for (uint64_t ip = scene->entry; ip != 0; ip = step(&cpu, ip, &return_address)) {
        if (ip == scene->return_addresses[0]) {
            put_mtc(&cpu);
            put(&cpu, (struct pt_packet){ppt_cbr, .payload.cbr = {BUS_RATIO + 1}});
        }
        if (ip == scene->act && return_address == scene->return_addresses[1]) {
            enter_kernel(&cpu, ip); /* An interrupt, or just as well a hardware breakpoint. */
            go_to(&cpu, ip, false);
        }
    }
    pt_enc_get_offset(cpu.encoder, &size);
    pt_free_encoder(cpu.encoder);
    return (Bytes){data, size};
}
