/* The table of common opcodes against Zydis. */
#include "client/decode/pt/pt-instruction.h"
#include "tests/support/support.h"

SUITE(pt_instruction);

enum { ADDRESS = 0x401000, CODE_BYTES = 24 };

/* The table takes a few invalid forms for instructions, as libipt does. */
static bool check(Bytes code) {
    Instruction expected = instruction_disassemble(code, ADDRESS);
    Instruction found = instruction_decode(code, ADDRESS);

    if (expected.next != 0 && (found.kind != expected.kind || found.next != expected.next ||
                               found.target != expected.target))
        cr_assert_fail("%02x %02x %02x %02x %02x %02x is kind %d of %d bytes, not kind %d of %d",
                       code.data[0], code.data[1], code.data[2], code.data[3], code.data[4],
                       code.data[5], expected.kind, (int)(expected.next - ADDRESS), found.kind,
                       (int)(found.next - ADDRESS));
    return expected.next != 0;
}

Test(pt_instruction, every_opcode_and_modrm_after_each_kind_of_prefix) {
    static const char *const prefixes[] = {"",     "\x66", "\x48",     "\x66\x48",    "\xf3",
                                           "\xf2", "\x41", "\x64\x66", "\x66\x66\x2e"};
    unsigned short seed[3] = {1, 2, 3};
    size_t valid = 0;

    for (size_t i = 0; i < 2 * ELEMENTSOF(prefixes); i++)
        for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
            uint8_t code[CODE_BYTES] = {0};
            uint8_t *at =
                (uint8_t *)stpcpy(stpcpy((char *)code, prefixes[i / 2]), i % 2 ? "\x0f" : "");
            uint64_t rest = (uint64_t)jrand48(seed) << 16 | pair;

            memcpy(at, &rest, sizeof(rest));
            valid += check((Bytes){code, sizeof(code)});
        }
    cr_assert_gt(valid, 500000);
}

Test(pt_instruction, one_that_is_cut_short_is_none) {
    static const uint8_t call[] = {0xe8, 1, 0, 0, 0};

    cr_assert_eq(instruction_decode((Bytes){call, 5}, ADDRESS).target, ADDRESS + 6);
    cr_assert_eq(instruction_decode((Bytes){call, 4}, ADDRESS).next, 0);
}

/* A damaged address can lead to such bytes in the middle of an instruction. */
Test(pt_instruction, a_jump_with_a_vex_prefix_is_left_to_libipt) {
    static const uint8_t jumps[][CODE_BYTES] = {
        {0xc5, 0x48, 0x85, 0xdb, 0x74, 0x40, 0x80},
        {0xc5, 0xf8, 0x84, 1},
        {0xc4, 0xe0, 0x78, 0x74, 1},
    };

    for (size_t i = 0; i < ELEMENTSOF(jumps); i++)
        cr_assert_eq(instruction_decode((Bytes){jumps[i], CODE_BYTES}, ADDRESS).kind,
                     INSTRUCTION_STRANGE);
}
