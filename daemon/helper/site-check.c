#include "daemon/helper/site-check.h"

#include "daemon/helper/walk.h"
#include "proto/patch-sites.h"

enum { MAX_SKIPPED_INSTRUCTIONS = 32, MAX_FUNCTION_BYTES = 16 << 20 };

/*
 * What is known to be safe. Among what is not: a call, which the kernel emulates without a push to
 * the CET shadow stack; anything VEX or EVEX, which kernels up to 6.12 mistake for jumps; and nops,
 * which later ones turn into calls.
 */
static const ZydisMnemonic safe_mnemonics[] = {
    ZYDIS_MNEMONIC_ADD,    ZYDIS_MNEMONIC_AND,     ZYDIS_MNEMONIC_CDQE,   ZYDIS_MNEMONIC_CMP,
    ZYDIS_MNEMONIC_DEC,    ZYDIS_MNEMONIC_ENDBR64, ZYDIS_MNEMONIC_IMUL,   ZYDIS_MNEMONIC_INC,
    ZYDIS_MNEMONIC_JMP,    ZYDIS_MNEMONIC_LEA,     ZYDIS_MNEMONIC_LEAVE,  ZYDIS_MNEMONIC_MOV,
    ZYDIS_MNEMONIC_MOVAPD, ZYDIS_MNEMONIC_MOVAPS,  ZYDIS_MNEMONIC_MOVD,   ZYDIS_MNEMONIC_MOVQ,
    ZYDIS_MNEMONIC_MOVSX,  ZYDIS_MNEMONIC_MOVSXD,  ZYDIS_MNEMONIC_MOVUPS, ZYDIS_MNEMONIC_MOVZX,
    ZYDIS_MNEMONIC_NEG,    ZYDIS_MNEMONIC_NOT,     ZYDIS_MNEMONIC_OR,     ZYDIS_MNEMONIC_POP,
    ZYDIS_MNEMONIC_PUSH,   ZYDIS_MNEMONIC_PXOR,    ZYDIS_MNEMONIC_RET,    ZYDIS_MNEMONIC_SAR,
    ZYDIS_MNEMONIC_SHL,    ZYDIS_MNEMONIC_SHR,     ZYDIS_MNEMONIC_SUB,    ZYDIS_MNEMONIC_TEST,
    ZYDIS_MNEMONIC_XOR,    ZYDIS_MNEMONIC_XORPS,
};

static bool is_branch(const Walk *walk) {
    return walk->instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
}

/* Of the conditional jumps, those on a flag. */
static bool has_safe_mnemonic(const Walk *walk) {
    const ZydisDecodedInstruction *instruction = &walk->instruction;

    for (size_t i = 0; i < ELEMENTSOF(safe_mnemonics); i++)
        if (walk_is(walk, safe_mnemonics[i]))
            return true;
    return instruction->meta.category == ZYDIS_CATEGORY_COND_BR &&
           (instruction->opcode_map == ZYDIS_OPCODE_MAP_0F || instruction->opcode >> 4 == 0x7);
}

/* The kernel refuses lock and most segments, and emulates branches and pushes at full size only. */
static bool has_safe_prefixes(const Walk *walk) {
    bool is_emulated = is_branch(walk) || walk_is(walk, ZYDIS_MNEMONIC_PUSH);

    for (size_t i = 0; i < walk->instruction.raw.prefix_count; i++) {
        uint8_t prefix = walk->instruction.raw.prefixes[i].value;
        bool is_rex = prefix >> 4 == 0x4, is_fs = prefix == 0x64, is_rep = prefix == 0xf3;

        if (!is_rex && !is_fs && !is_rep && (prefix != 0x66 || is_emulated))
            return false;
    }
    return true;
}

static bool has_safe_operands(const Walk *walk) {
    for (size_t i = 0; i < walk->instruction.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &walk->operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;

        ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);
        if (class != ZYDIS_REGCLASS_XMM &&
            (class < ZYDIS_REGCLASS_GPR8 || class > ZYDIS_REGCLASS_GPR64))
            return false;
    }
    return true;
}

static bool is_safe(const Walk *walk) {
    return walk->instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
           walk->instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_FAR && has_safe_mnemonic(walk) &&
           has_safe_prefixes(walk) && has_safe_operands(walk);
}

/* What one pass over a function has found at each of its bytes. */
enum { BEGINS = 1 << 0, AFTER_LOCK = 1 << 1, AFTER_CALL = 1 << 2, JUMPED_TO = 1 << 3 };

typedef struct Sweep {
    uint8_t *marks;
    uint64_t trusted_bytes; /* From the function's start. */
    bool has_indirect_jump;
} Sweep;

static void sweep_clear(Sweep *sweep) {
    free(sweep->marks);
}

static SiteExtent patch_site_at(Elf *elf, uint64_t address) {
    size_t size;
    const char *file = elf_rawfile(elf, &size);
    uint64_t offset;

    return elf_address_to_offset(elf, address, &offset) < 0 || offset >= size
               ? (SiteExtent){0}
               : patch_site_extent((const uint8_t *)file + offset, size - offset);
}

/*
 * Hand-written code can have data between its instructions, and a pass that reads data as code is
 * out of step afterwards. So the whole function counts only if the pass ends just at its end and
 * each jump lands on an instruction. Otherwise only the straight run from its start does.
 */
static int sweep_function(Elf *elf, const Function *function, Sweep *sweep) {
    Walk walk = {elf, function->start, function->start + function->size};
    uint64_t straight_bytes = 0;
    bool straight = true;

    sweep->marks = function->size > MAX_FUNCTION_BYTES ? NULL : calloc(function->size + 1, 1);
    if (!sweep->marks)
        return -ENOMEM;

    while (walk_step(&walk) && walk.next <= walk.end) {
        uint64_t at = walk.address - function->start, target = walk_target(&walk) - function->start;

        sweep->marks[at] |= BEGINS;
        if (walk.instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK)
            sweep->marks[at + 1] |= AFTER_LOCK; /* glibc jumps over the prefix in one thread. */
        if (walk_is(&walk, ZYDIS_MNEMONIC_CALL))
            sweep->marks[walk.next - function->start] |= AFTER_CALL;
        else if (target < function->size && patch_site_at(elf, walk.address).skipped == 0)
            sweep->marks[target] |= JUMPED_TO;
        sweep->has_indirect_jump |= walk_is(&walk, ZYDIS_MNEMONIC_JMP) && !walk_target(&walk);
        straight_bytes = straight ? walk.next - function->start : straight_bytes;
        straight &= !walk_is(&walk, ZYDIS_MNEMONIC_JMP) && !walk_is(&walk, ZYDIS_MNEMONIC_RET);
    }

    bool in_step = walk.next == walk.end;
    for (uint64_t at = 0; at < function->size; at++)
        in_step &= !(sweep->marks[at] & JUMPED_TO) || sweep->marks[at] & (BEGINS | AFTER_LOCK);
    sweep->trusted_bytes = in_step ? function->size : straight_bytes;
    return 0;
}

static bool writes_register(const Walk *walk, ZydisRegister full) {
    for (size_t i = 0; i < walk->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &walk->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
                full)
            return true;
    }
    return false;
}

/* Whether a hit on the next instruction tells all that one on this would have. Go has g in r14. */
static bool may_skip(const Walk *walk, const ProbeSite *site) {
    ZydisInstructionCategory category = walk->instruction.meta.category;

    return !is_branch(walk) && category != ZYDIS_CATEGORY_SYSCALL &&
           category != ZYDIS_CATEGORY_INTERRUPT && !walk_is(walk, ZYDIS_MNEMONIC_UD2) &&
           !writes_register(walk, ZYDIS_REGISTER_RSP) &&
           !(site->go && writes_register(walk, ZYDIS_REGISTER_R14));
}

static uint32_t count_intact_arguments(const Walk *walk, bool go, uint32_t intact) {
    static const ZydisRegister conventions[][PROBE_ARGUMENTS] = {
        {ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX,
         ZYDIS_REGISTER_R8, ZYDIS_REGISTER_R9},
        {ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_RDI,
         ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_R8},
    };

    for (uint32_t i = 0; i < intact; i++)
        if (writes_register(walk, conventions[go][i]))
            return i;
    return intact;
}

static void accept(Elf *elf, uint64_t address, SiteVerdict *verdict) {
    size_t size;
    const char *file = elf_rawfile(elf, &size);

    elf_address_to_offset(elf, address, &verdict->safe_offset);
    memcpy(&verdict->code, file + verdict->safe_offset,
           MIN(sizeof(verdict->code), size - verdict->safe_offset));
    for (size_t i = 0; i < sizeof(verdict->code); i++)
        verdict->changing |= ((1U << patch_site_at(elf, address + i).changing) - 1) << i;
}

/* libpttrail's patch sites take no uprobe: it and the site would each put the other out of use. */
static uint64_t pass_patch_site(Elf *elf, const Function *function, const Sweep *sweep,
                                uint64_t address) {
    uint64_t after = address - function->start + patch_site_at(elf, address).skipped;

    return after < sweep->trusted_bytes && sweep->marks[after] == BEGINS ? function->start + after
                                                                         : address;
}

SiteVerdict site_check(Binary *binary, const ProbeSite *site) {
    SiteVerdict verdict = {.arguments = PROBE_ARGUMENTS};
    _cleanup_(sweep_clear) Sweep sweep = {0};
    const Function *function = NULL;
    uint64_t address;

    if (elf_offset_to_address(binary->elf, site->offset, &address) >= 0)
        function = binary_function_at(binary, address);
    if (!function || sweep_function(binary->elf, function, &sweep) < 0 ||
        address - function->start >= sweep.trusted_bytes ||
        !(sweep.marks[address - function->start] & BEGINS))
        return verdict;
    verdict.follows_call = (sweep.marks[address - function->start] & AFTER_CALL) != 0;

    /* A jump to a later instruction would pass for another call. It cannot pass for another return:
     * whenever the caller runs, the call is over. */
    bool jumps_matter = site->role != PROBE_RETURN;
    uint64_t start = site->role == PROBE_ENTRY || site->role == PROBE_RETURN
                         ? pass_patch_site(binary->elf, function, &sweep, address)
                         : address;
    Walk walk = {binary->elf, start, function->start + sweep.trusted_bytes};
    for (int skipped = 0; skipped < MAX_SKIPPED_INSTRUCTIONS && walk_step(&walk); skipped++) {
        if (skipped > 0 && jumps_matter &&
            (sweep.has_indirect_jump || sweep.marks[walk.address - function->start] & JUMPED_TO))
            break;
        if (is_safe(&walk) && patch_site_at(binary->elf, walk.address).changing == 0)
            accept(binary->elf, walk.address, &verdict);
        if (verdict.safe_offset || !may_skip(&walk, site))
            break;
        verdict.arguments = count_intact_arguments(&walk, site->go, verdict.arguments);
    }
    return verdict;
}
