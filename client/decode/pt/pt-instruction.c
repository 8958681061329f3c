/*
 * Zydis reads every instruction, but on a large program that would be a sixth of all the work. So
 * the opcodes that compilers use most are measured by a table, and Zydis gets the rest.
 */
#include "client/decode/pt/pt-instruction.h"

#include <Zydis/Zydis.h>

static InstructionKind kind_of(const ZydisDecodedInstruction *instruction) {
    enum { MOV_TO_CONTROL_REGISTER = 0x22, NEAR_CALL = 2, NEAR_JUMP = 4, FAR_RETURN = 0xca };
    bool direct = instruction->raw.imm[0].is_relative;

    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        if (direct)
            return INSTRUCTION_CALL;
        return instruction->raw.modrm.reg == NEAR_CALL ? INSTRUCTION_INDIRECT_CALL
                                                       : INSTRUCTION_STRANGE;
    case ZYDIS_MNEMONIC_JMP:
        if (direct)
            return INSTRUCTION_JUMP;
        return instruction->raw.modrm.reg == NEAR_JUMP ? INSTRUCTION_INDIRECT_JUMP
                                                       : INSTRUCTION_STRANGE;
    case ZYDIS_MNEMONIC_RET:
        return instruction->opcode < FAR_RETURN ? INSTRUCTION_RETURN : INSTRUCTION_STRANGE;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT3:
        return INSTRUCTION_SYSCALL;
    case ZYDIS_MNEMONIC_MOV:
        return instruction->opcode == MOV_TO_CONTROL_REGISTER ? INSTRUCTION_STRANGE
                                                              : INSTRUCTION_PLAIN;
    case ZYDIS_MNEMONIC_XBEGIN:
        return INSTRUCTION_PLAIN;
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_JKZD: /* Knights Corner's two jumps, in which libipt sees no branch. */
    case ZYDIS_MNEMONIC_JKNZD:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_VMCALL:
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME:
        return INSTRUCTION_STRANGE;
    default:
        return direct ? INSTRUCTION_CONDITIONAL : INSTRUCTION_PLAIN;
    }
}

Instruction instruction_disassemble(Bytes code, uint64_t address) {
    ZydisDecodedInstruction instruction;
    ZydisDecoder disassembler;

    ZydisDecoderInit(&disassembler, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&disassembler, ZYDIS_DECODER_MODE_MINIMAL, true);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&disassembler, NULL, code.data, code.size, &instruction)))
        return (Instruction){INSTRUCTION_STRANGE};

    uint64_t next = address + instruction.length;
    return (Instruction){kind_of(&instruction), next,
                         instruction.raw.imm[0].is_relative ? next + instruction.raw.imm[0].value.u
                                                            : 0};
}

/*
 * What follows each opcode, in rows of 16 as in the Intel SDM's opcode map:
 *
 *   .  nothing             m  ModRM                       c  8-bit offset of a conditional jump
 *   b  8-bit immediate     B  ModRM and 8-bit immediate   C  32-bit offset of one
 *   z  16 or 32 bits       Z  ModRM and 16 or 32 bits     j  8-bit offset of a jump
 *   v  16, 32 or 64 bits   g  ModRM, which tells more     J  32-bit offset of a jump or a call
 *   p  it is a prefix      r  it is a return              ?  ask Zydis
 */
static const char one_byte_opcodes[] = "mmmmbz??mmmmbz??"
                                       "mmmmbz??mmmmbz??"
                                       "mmmmbz??mmmmbzp?"
                                       "mmmmbz??mmmmbzp?"
                                       "????????????????"
                                       "................"
                                       "???mppp?zZbB????"
                                       "cccccccccccccccc"
                                       "BZ?Bmmmmmmmm?m??"
                                       "..........??????"
                                       "????....bz......"
                                       "bbbbbbbbvvvvvvvv"
                                       "BB?r??gg?.??????"
                                       "mmmm????????????"
                                       "????????JJ?j????"
                                       "??pp??gg???????g";

/* After the byte 0x0f. */
static const char two_byte_opcodes[] = "????????????????"
                                       "mmmmmmmm??????mm"
                                       "????????mmmmmmmm"
                                       "????????????????"
                                       "mmmmmmmmmmmmmmmm"
                                       "mmmmmmmmmmmmmmmm"
                                       "mmmmmmmmmmmmmmmm"
                                       "BBBBmmm???????mm"
                                       "CCCCCCCCCCCCCCCC"
                                       "mmmmmmmmmmmmmmmm"
                                       "???m???????m???m"
                                       "???m??mm??Bmmmmm"
                                       "??????B?........"
                                       "?mmmmmmmmmmmmmmm"
                                       "mmmmmmmmmmmmmmmm"
                                       "?mmmmmmmmmmmmmm?";

enum {
    MAX_PREFIXES = 2,
    READ_AHEAD = 16, /* No form in the tables is longer. */
    PREFIX_OPERAND_SIZE = 0x66,
    REX = 0x40,
    REX_WIDE = 0x08,
    ESCAPE = 0x0f,
    OPCODE_CALL = 0xe8,
};

/* With any SIB byte and displacement. */
static unsigned modrm_size(const uint8_t *modrm) {
    enum { MOD_REGISTER = 3, RM_SIB = 4, RM_DISPLACEMENT = 5 };
    static const uint8_t displacements[] = {0, 1, 4, 0};
    unsigned mod = modrm[0] >> 6, rm = modrm[0] & 7;
    bool sib = mod != MOD_REGISTER && rm == RM_SIB;
    bool no_base = mod == 0 && (sib ? modrm[1] & 7 : rm) == RM_DISPLACEMENT;

    return 1 + sib + displacements[mod] + 4 * no_base;
}

/* For the opcodes in which the ModRM's middle field picks the operation. */
static char form_in_group(uint8_t opcode, unsigned operation, InstructionKind *ret_kind) {
    switch (opcode) {
    case 0xc6: /* mov */
        return "B???????"[operation];
    case 0xc7:
        return "Z???????"[operation];
    case 0xf6: /* test, and then not to idiv */
        return "B?mmmmmm"[operation];
    case 0xf7:
        return "Z?mmmmmm"[operation];
    default: /* inc, dec, near and far call, near and far jmp, push */
        *ret_kind = operation == 2   ? INSTRUCTION_INDIRECT_CALL
                    : operation == 4 ? INSTRUCTION_INDIRECT_JUMP
                                     : INSTRUCTION_PLAIN;
        return "mmm?m?m?"[operation];
    }
}

/* `offset` is where its offset of `size` bytes lies, and `address` is that place's. */
static Instruction direct_branch(InstructionKind kind, const uint8_t *offset, size_t size,
                                 uint64_t address) {
    int32_t wide;

    memcpy(&wide, offset, sizeof(wide));
    return (Instruction){kind, address + size, address + size + (size == 1 ? (int8_t)wide : wide)};
}

Instruction instruction_decode(Bytes code, uint64_t address) {
    const uint8_t *at = code.data;
    InstructionKind kind = INSTRUCTION_PLAIN;
    bool narrow = false;

    if (code.size < READ_AHEAD)
        return instruction_disassemble(code, address);

    while (one_byte_opcodes[*at] == 'p' && at < code.data + MAX_PREFIXES)
        narrow |= *at++ == PREFIX_OPERAND_SIZE;

    bool has_rex = (*at & 0xf0) == REX, wide = has_rex && *at & REX_WIDE;
    at += has_rex;

    uint8_t opcode = *at++;
    char form = one_byte_opcodes[opcode];
    if (opcode == ESCAPE)
        form = two_byte_opcodes[*at++];
    if (form == 'g')
        form = form_in_group(opcode, *at >> 3 & 7, &kind);

    uint64_t here = address + (uint64_t)(at - code.data);
    unsigned immediate = narrow && !wide ? 2 : 4;
    switch (form) {
    case '.':
        return (Instruction){kind, here};
    case 'b':
        return (Instruction){kind, here + 1};
    case 'z':
        return (Instruction){kind, here + immediate};
    case 'v':
        return (Instruction){kind, here + (wide ? 8 : immediate)};
    case 'm':
        return (Instruction){kind, here + modrm_size(at)};
    case 'B':
        return (Instruction){kind, here + modrm_size(at) + 1};
    case 'Z':
        return (Instruction){kind, here + modrm_size(at) + immediate};
    case 'r':
        return (Instruction){INSTRUCTION_RETURN, here};
    case 'c':
    case 'C':
        return direct_branch(INSTRUCTION_CONDITIONAL, at, form == 'c' ? 1 : 4, here);
    case 'j':
    case 'J':
        return direct_branch(opcode == OPCODE_CALL ? INSTRUCTION_CALL : INSTRUCTION_JUMP, at,
                             form == 'j' ? 1 : 4, here);
    default:
        return instruction_disassemble(code, address);
    }
}
