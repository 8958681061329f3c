/*
 * From a frame in the JVM's generated code to its caller, in the copy of the stack.
 *
 * The interpreter's frames are linked by rbp. Compiled code uses rbp as any other register, but
 * saves it just below the return address, and has frames of a fixed size. Every step must arrive
 * at a place to which Java code can return. If it does not, the stack is cut off there.
 */
#include "common/runtimes/hotspot/internal.h"

/* By DWARF's numbers. */
#define REGISTER_AX ((Register)0)
#define REGISTER_R13 ((Register)13)

/* Words below rbp in an interpreted frame. The bcp points to the current bytecode. */
enum { SLOT_CALLER_SP = 1, SLOT_METHOD = 3, SLOT_BCP = 8, FIXED_SLOTS = 9 };

/* No stub has a larger frame, and no adapter moves more arguments. */
enum { MAX_STUB_BYTES = 4096 };

/* 0 if it is not known. */
static uint64_t register_of(const Machine *machine, Register number) {
    return machine_knows(machine, number) ? machine->registers[number] : 0;
}

/* 0 if it lies outside the copy. */
static uint64_t word_at(const Machine *machine, uint64_t address) {
    uint64_t word;

    return machine_read(machine, address, &word) ? word : 0;
}

static uint64_t slot_of(const Machine *machine, uint64_t slot) {
    return word_at(machine, register_of(machine, REGISTER_BP) - slot * WORD_BYTES);
}

static bool is_in_interpreter(const Hotspot *jvm, uint64_t pc) {
    return pc >= jvm->code.interpreter && pc < jvm->code.interpreter_end;
}

static bool is_deopt_handler(const Blob *blob, uint64_t pc) {
    return pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1];
}

static bool is_return_address(Hotspot *jvm, uint64_t pc) {
    if (!hotspot_is_generated(jvm, pc))
        return false;
    if (pc == jvm->code.call_stub_return || is_in_interpreter(jvm, pc))
        return true;

    const CodeSite *site = hotspot_site(jvm, pc, false);
    return site && (site->follows_call || is_deopt_handler(site->blob, pc));
}

/* `bp` is 0 if it is not known. Java code saves no other register for its caller. */
static bool arrive(Hotspot *jvm, Machine *machine, uint64_t pc, uint64_t sp, uint64_t bp) {
    if (sp < machine->registers[REGISTER_SP] || !is_return_address(jvm, pc))
        return false;

    machine->known = 0;
    machine_set(machine, REGISTER_IP, pc);
    machine_set(machine, REGISTER_SP, sp);
    if (bp)
        machine_set(machine, REGISTER_BP, bp);
    return true;
}

/* The frame has this size, and rbp is still the caller's. */
static bool leave_bare(Hotspot *jvm, Machine *machine, uint64_t frame_bytes) {
    uint64_t sp = machine->registers[REGISTER_SP] + frame_bytes;

    return arrive(jvm, machine, word_at(machine, sp - WORD_BYTES), sp,
                  register_of(machine, REGISTER_BP));
}

/* The frame ends at `end`, with the caller's rbp and the return address. */
static bool leave_linked(Hotspot *jvm, Machine *machine, uint64_t end, uint64_t caller_sp) {
    return end > machine->registers[REGISTER_SP] &&
           arrive(jvm, machine, word_at(machine, end - WORD_BYTES), caller_sp,
                  word_at(machine, end - 2 * WORD_BYTES));
}

static bool leave_shape(Hotspot *jvm, Machine *machine, FrameShape shape, uint64_t frame_bytes) {
    uint64_t end = machine->registers[REGISTER_SP] +
                   (shape == SHAPE_SAVED_BP ? 2 * (uint64_t)WORD_BYTES : frame_bytes);

    if (shape == SHAPE_RETURN_ADDRESS || shape == SHAPE_BP_UNSAVED)
        return leave_bare(jvm, machine, shape == SHAPE_BP_UNSAVED ? frame_bytes : WORD_BYTES);
    return leave_linked(jvm, machine, end, end);
}

static bool add_frame(Hotspot *jvm, JavaFrame frame) {
    return jvm->stack.frames.count < UNWIND_MAX_FRAMES &&
           ARRAY_PUSH(&jvm->stack.frames, frame) >= 0;
}

/* The interpreter */

/*
 * Before a callee has a frame, its time counts as the caller's. r13 then holds the caller's rsp.
 * The return address is on top of the stack, or in rax while arguments are moved.
 */
static bool leave_unbuilt(Hotspot *jvm, Machine *machine, uint64_t pushed_bytes) {
    uint64_t sp = machine->registers[REGISTER_SP], bp = register_of(machine, REGISTER_BP);
    uint64_t caller_sp = register_of(machine, REGISTER_R13);

    if (caller_sp - sp > MAX_STUB_BYTES)
        caller_sp = sp + pushed_bytes + WORD_BYTES;
    return arrive(jvm, machine, word_at(machine, sp + pushed_bytes), caller_sp, bp) ||
           arrive(jvm, machine, register_of(machine, REGISTER_AX), caller_sp, bp);
}

static bool leave_half_built(Hotspot *jvm, Machine *machine) {
    uint64_t bp = register_of(machine, REGISTER_BP);

    return leave_linked(jvm, machine, bp + 2 * WORD_BYTES,
                        bp > machine->registers[REGISTER_SP] ? slot_of(machine, SLOT_CALLER_SP)
                                                             : register_of(machine, REGISTER_R13));
}

/* A return loads the caller's rsp into rbx, does `leave`, and pops the return address into r13. */
static bool leave_dismantled(Hotspot *jvm, Machine *machine) {
    static const uint8_t leave_and_pop[] = {0xc9, 0x41, 0x5d};
    uint64_t pc = register_of(machine, REGISTER_R13);
    uint8_t code[sizeof(leave_and_pop)];

    hotspot_read(jvm, machine->registers[REGISTER_IP] - 1, code, sizeof(code));
    if (memcmp(code, leave_and_pop, sizeof(code)) == 0)
        pc = word_at(machine, machine->registers[REGISTER_SP]);
    return arrive(jvm, machine, pc, register_of(machine, REGISTER_BX),
                  register_of(machine, REGISTER_BP));
}

static bool is_bcp_of(const JavaMethod *method, uint64_t bcp) {
    return method->bytecode_count ? bcp - method->bytecodes < method->bytecode_count
                                  : bcp == 0 || bcp == method->bytecodes;
}

/* The method whose frame rbp points to, if it points to one. */
static const JavaMethod *interpreted_method(Hotspot *jvm, const Machine *machine) {
    uint64_t address = slot_of(machine, SLOT_METHOD);
    const JavaMethod *method = address ? hotspot_method(jvm, address) : NULL;

    return method && is_bcp_of(method, slot_of(machine, SLOT_BCP)) ? method : NULL;
}

/* The interpreter steps past a `monitorenter` before it waits for the monitor. */
static bool has_stepped_ahead(const Hotspot *jvm, const JavaMethod *method, uint64_t bcp) {
    enum { MONITOR_ENTER = 0xc2 };
    uint8_t bytecode;

    return jvm->stack.taken[ITEM_MONITOR] && jvm->stack.frames.count == 0 &&
           bcp > method->bytecodes && hotspot_read(jvm, bcp - 1, &bytecode, 1) &&
           bytecode == MONITOR_ENTER;
}

/* The running method has its bcp in r13, and saves that in its frame only for a call. */
static bool leave_interpreted(Hotspot *jvm, Machine *machine) {
    uint64_t bp = register_of(machine, REGISTER_BP), bcp = register_of(machine, REGISTER_R13);
    const JavaMethod *method = interpreted_method(jvm, machine);
    JavaFrame frame = {method};

    if (bp < machine->registers[REGISTER_SP] || !machine_read(machine, bp, &(uint64_t){0}))
        return false;
    if (method && !is_bcp_of(method, bcp))
        bcp = slot_of(machine, SLOT_BCP);
    if (method && has_stepped_ahead(jvm, method, bcp))
        bcp--;
    if (method)
        frame.line = java_method_line(method, (uint32_t)(bcp - method->bytecodes));
    return add_frame(jvm, frame) &&
           leave_linked(jvm, machine, bp + 2 * WORD_BYTES, slot_of(machine, SLOT_CALLER_SP));
}

static bool leave_interpreter(Hotspot *jvm, Machine *machine, bool interrupted) {
    uint64_t pc = machine->registers[REGISTER_IP], sp = machine->registers[REGISTER_SP];
    size_t before = ARRAY_COUNT_UP_TO(&jvm->code.codelets, start, pc);
    const Codelet *codelet = before > 0 ? &jvm->code.codelets.items[before - 1] : NULL;

    if (!codelet || pc >= codelet->end)
        return leave_interpreted(jvm, machine);
    if (!codelet->enter)
        return (interrupted && leave_dismantled(jvm, machine)) || leave_interpreted(jvm, machine);
    if (pc <= codelet->enter + 1)
        return leave_unbuilt(jvm, machine, pc > codelet->enter ? WORD_BYTES : 0);
    if (interrupted && register_of(machine, REGISTER_BP) - sp < (uint64_t)FIXED_SLOTS * WORD_BYTES)
        return leave_half_built(jvm, machine);
    return leave_interpreted(jvm, machine);
}

/* Blobs */

static bool leave_compiled(Hotspot *jvm, Machine *machine, const CodeSite *site) {
    const Blob *blob = site->blob;

    if (is_deopt_handler(blob, machine->registers[REGISTER_IP])) {
        uint64_t pc = word_at(machine, machine->registers[REGISTER_SP] + blob->original_pc_offset);

        site = pc > blob->code && pc < blob->code_end ? hotspot_site(jvm, pc, false) ?: site : site;
    }
    ARRAY_FOREACH(frame, &site->frames)
        if (!add_frame(jvm, *frame))
            return false;
    return leave_shape(jvm, machine, site->shape, blob->frame_bytes);
}

/* Most stubs set rbp. In one that does not, it may be that of an interpreted frame far out. */
static bool leave_by_own_bp(Hotspot *jvm, Machine *machine) {
    uint64_t bp = register_of(machine, REGISTER_BP), end = bp + 2 * WORD_BYTES;

    return bp - machine->registers[REGISTER_SP] < MAX_STUB_BYTES &&
           !interpreted_method(jvm, machine) && leave_linked(jvm, machine, end, end);
}

/* A stub's time counts as its caller's. */
static bool leave_stub(Hotspot *jvm, Machine *machine, const CodeSite *site, bool interrupted) {
    enum { MAX_PUSHES = 6 };
    uint64_t frame_bytes = site->blob->frame_bytes;

    if (site->shape != SHAPE_WHOLE)
        return leave_shape(jvm, machine, site->shape, 0);
    if (!interrupted && frame_bytes && leave_shape(jvm, machine, SHAPE_WHOLE, frame_bytes))
        return true;
    if (leave_by_own_bp(jvm, machine))
        return true;
    if (frame_bytes)
        return leave_bare(jvm, machine, WORD_BYTES) ||
               leave_shape(jvm, machine, SHAPE_WHOLE, frame_bytes);

    for (uint64_t pushes = 0; interrupted && pushes <= MAX_PUSHES; pushes++)
        if (leave_bare(jvm, machine, (pushes + 1) * WORD_BYTES))
            return true;
    return false;
}

static bool leave(Hotspot *jvm, Machine *machine, bool interrupted) {
    uint64_t pc = machine->registers[REGISTER_IP];

    if (pc == jvm->code.call_stub_return)
        return machine_leave_by_frame_pointer(machine);
    if (is_in_interpreter(jvm, pc))
        return leave_interpreter(jvm, machine, interrupted);

    const CodeSite *site = hotspot_site(jvm, pc, interrupted);
    if (!site)
        return false;

    switch (site->blob->kind) {
    case BLOB_COMPILED:
        return leave_compiled(jvm, machine, site);
    case BLOB_ADAPTER:
        return interrupted && leave_unbuilt(jvm, machine, 0);
    case BLOB_FRAMELESS:
        return leave_bare(jvm, machine, WORD_BYTES);
    default:
        return leave_stub(jvm, machine, site, interrupted);
    }
}

bool hotspot_leave_frame(void *context, Machine *machine, bool interrupted) {
    Hotspot *jvm = context;
    bool has_left = leave(jvm, machine, interrupted);

    return ARRAY_PUSH(&jvm->stack.ends, jvm->stack.frames.count) >= 0 && has_left;
}
