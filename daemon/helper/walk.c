#include "daemon/helper/walk.h"

bool walk_step(Walk *walk) {
    ZydisDecoder decoder;
    uint64_t offset;
    size_t size;

    const char *file = elf_rawfile(walk->elf, &size);
    if (!file || walk->next >= walk->end ||
        elf_address_to_offset(walk->elf, walk->next, &offset) < 0 || offset >= size)
        return false;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, file + offset, size - offset,
                                           &walk->instruction, walk->operands)))
        return false;

    walk->address = walk->next;
    walk->next += walk->instruction.length;
    return true;
}

uint64_t walk_target(const Walk *walk) {
    const ZydisDecodedOperand *operand = walk->operands;

    if (walk->instruction.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE ||
        operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE || !operand->imm.is_relative)
        return 0;
    return walk->next + operand->imm.value.u;
}
