#include "common/symbols/frame-guess.h"

#include <Zydis/Zydis.h>

#include "common/cursor.h"
#include "common/text.h"

enum {
    OPCODE_CALL = 0xe8,
    OPCODE_RET = 0xc3,
    DIRECT_CALL_BYTES = 5,
    MAX_REST_BYTES = 32,
    MAX_FUNCTION_BYTES = 256 * 1024,
};

typedef struct Instruction {
    ZydisDecodedInstruction head;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} Instruction;

static bool decode(Cursor *code, Instruction *ret) {
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (code->left == 0 || ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code->at, code->left,
                                                              &ret->head, ret->operands)))
        return false;

    cursor_skip(code, ret->head.length);
    return true;
}

/* Where the call before `address` goes, or 0 if no direct call is there. */
static uint64_t target_of_call(const Sites *sites, uint64_t address) {
    Cursor code = cursor_over(sites_code_at(sites, address - DIRECT_CALL_BYTES));
    bool is_call = cursor_u8(&code) == OPCODE_CALL;
    uint64_t target = address + (uint64_t)(int32_t)cursor_u32(&code);

    return is_call && !code.failed && sites_is_code(sites, target) ? target : 0;
}

/* Straight, or through its PLT stub. */
static bool follows_call_to(const Sites *sites, uint64_t address, const SymbolSpan *callee) {
    uint64_t target = target_of_call(sites, address);

    if (!target)
        return false;
    if (target == callee->start)
        return true;

    const Symbol *stub = address_space_symbol(sites->space, target, sites->time_ns).symbol;
    return stub && stub->kind == SYMBOL_STUB &&
           streq(skip_prefix(stub->name, callee->symbol->name) ?: "", "@plt");
}

/* libc's clone() ends its CFI early, before the system call that gives the child another stack. */
static bool follows_call_to_previous(const Sites *sites, uint64_t address, const SymbolSpan *rest) {
    if (rest->symbol->kind != SYMBOL_UNNAMED || rest->end - rest->start > MAX_REST_BYTES ||
        !sites_code_at(sites, rest->start - 1).data)
        return false;

    SymbolSpan previous = address_space_symbol(sites->space, rest->start - 1, sites->time_ns);
    return previous.symbol && follows_call_to(sites, address, &previous);
}

bool guess_leave_frameless(Sites *sites, const Site *site, Machine *machine) {
    Cursor code = cursor_over(sites_code_at(sites, machine->registers[REGISTER_IP]));
    uint64_t sp = machine->registers[REGISTER_SP], top, next;
    bool at_entry = site->function.symbol->kind != SYMBOL_UNNAMED &&
                    machine->registers[REGISTER_IP] == site->function.start;

    if (!machine_read(machine, sp, &top))
        return false;
    if (at_entry || cursor_u8(&code) == OPCODE_RET ||
        follows_call_to(sites, top, &site->function) ||
        follows_call_to_previous(sites, top, &site->function))
        return machine_leave_by_slot(machine, sp);

    /* Between `push %rbp` and `mov %rsp,%rbp`. */
    return machine_knows(machine, REGISTER_BP) && top == machine->registers[REGISTER_BP] &&
           machine_read(machine, sp + WORD_BYTES, &next) && sites_is_code(sites, next) &&
           machine_leave_by_slot(machine, sp + WORD_BYTES);
}

/* How far below rbp a function keeps its stack pointer. */
typedef struct FrameSize {
    uint64_t bytes;
    bool exact; /* Otherwise it is at least that: the function has an alloca() or the like. */
} FrameSize;

static bool operand_is(const Instruction *instruction, size_t index, ZydisRegister name) {
    return index < instruction->head.operand_count_visible &&
           instruction->operands[index].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           instruction->operands[index].reg.value == name;
}

/* By how much an instruction grows the stack: 0 if not at all, -1 if only running it would tell. */
static int64_t growth_by(const Instruction *instruction) {
    ZydisMnemonic mnemonic = instruction->head.mnemonic;
    const ZydisDecodedOperand *amount = &instruction->operands[1];

    if (mnemonic == ZYDIS_MNEMONIC_PUSH)
        return WORD_BYTES;
    if (!operand_is(instruction, 0, ZYDIS_REGISTER_RSP) ||
        operand_is(instruction, 1, ZYDIS_REGISTER_RBP))
        return 0;
    if (mnemonic == ZYDIS_MNEMONIC_LEA)
        return amount->mem.base == ZYDIS_REGISTER_RBP ? 0 : -1;
    if ((mnemonic != ZYDIS_MNEMONIC_SUB && mnemonic != ZYDIS_MNEMONIC_ADD) ||
        amount->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return -1;
    return MAX(0, mnemonic == ZYDIS_MNEMONIC_SUB ? amount->imm.value.s : -amount->imm.value.s);
}

static FrameSize measure_frame(const Sites *sites, const SymbolSpan *function) {
    enum { BEFORE_FRAME, IN_PROLOGUE, IN_BODY } stage = BEFORE_FRAME;
    Cursor code = cursor_over(sites_code_at(sites, function->start));
    FrameSize size = {.exact = function->end - function->start <= MAX_FUNCTION_BYTES};

    code.left = MIN(code.left, MIN(function->end - function->start, (size_t)MAX_FUNCTION_BYTES));
    for (Instruction instruction; decode(&code, &instruction);) {
        int64_t growth = growth_by(&instruction);

        if (stage == BEFORE_FRAME) {
            if (instruction.head.mnemonic == ZYDIS_MNEMONIC_MOV &&
                operand_is(&instruction, 0, ZYDIS_REGISTER_RBP) &&
                operand_is(&instruction, 1, ZYDIS_REGISTER_RSP))
                stage = IN_PROLOGUE;
        } else if (instruction.head.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE) {
            stage = IN_BODY;
        } else if (stage == IN_PROLOGUE && growth > 0) {
            size.bytes += (uint64_t)growth;
        } else if (growth != 0) {
            size.exact = false;
        }
    }
    size.exact &= stage == IN_BODY && code.left == 0;
    return size;
}

/*
 * Locals that were never written may hold the return addresses of finished calls. So the search
 * starts above them, and unless the prologue says just where the return address is, takes only one
 * that follows a call to this very function.
 */
static bool find_frame(Sites *sites, const Site *site, FrameSize size, Machine *machine) {
    uint64_t frame = machine->registers[REGISTER_SP] + size.bytes;

    for (uint64_t word; machine_read(machine, frame + WORD_BYTES, &word); frame += WORD_BYTES) {
        if (size.exact ? sites_is_code(sites, word)
                       : follows_call_to(sites, word, &site->function)) {
            machine_set(machine, REGISTER_BP, frame);
            return true;
        }
        if (size.exact)
            break;
    }
    return false;
}

bool guess_frame_pointer(Sites *sites, const Site *site, Machine *machine) {
    return find_frame(sites, site, measure_frame(sites, &site->function), machine);
}

void guess_borrowed_frame_pointer(Sites *sites, const Site *site, Machine *machine) {
    Machine caller = *machine;

    if (!machine_leave_by_frame_pointer(&caller) ||
        !sites_is_code(sites, caller.registers[REGISTER_IP] - 1))
        find_frame(sites, site, (FrameSize){0}, machine);
}

/* Its bytes are not in a sampled recording: `sub $8, %rsp; call *%rcx; add $8, %rsp; ret`. */
bool guess_leave_python_trampoline(Machine *machine) {
    uint64_t sp = machine->registers[REGISTER_SP];

    /* One that pushes rbp instead is left like any function. */
    if (machine_knows(machine, REGISTER_BP) && machine->registers[REGISTER_BP] == sp)
        return false;
    return machine_leave_by_slot(machine, sp + WORD_BYTES);
}

uint64_t guess_hidden_caller(Sites *sites, const SymbolSpan *callee, uint64_t return_address) {
    uint64_t start = target_of_call(sites, return_address), found = 0;
    const Site *caller = start ? sites_get_named(sites, start) : NULL;
    if (!caller)
        return 0;

    Bytes code = sites_code_at(sites, start);
    code.size = MIN(code.size, MIN(caller->function.end - start, (size_t)MAX_FUNCTION_BYTES));
    for (size_t at = 0; at < code.size; at++) {
        uint64_t after = start + at + DIRECT_CALL_BYTES;

        if (code.data[at] == OPCODE_CALL && target_of_call(sites, after) == callee->start)
            found = found ? start : after - 1;
    }
    return found;
}
