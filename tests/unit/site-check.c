/* Which places in a binary may have a uprobe. */
#include "daemon/helper/site-check.h"
#include "common/io.h"
#include "tests/support/support.h"

SUITE(site_check);

#define FUNCTION(name, body)                                                                    \
    __asm__(".pushsection .text\n.type " #name ", @function\n" #name ": " body "\n.size " #name \
            ", . - " #name "\n.popsection")

/* The constant holds the bytes of a call, which end at offset 7. The real call ends at 15. */
FUNCTION(decoy_caller, "movabs $0xe8, %rax; call decoy_caller; ret");
FUNCTION(plain_entry, "push %rbp; pop %rbp; ret");
FUNCTION(vex_entry, "vmovq %xmm0, %rax; vzeroupper; ret");
FUNCTION(vex_into_argument, "vmovq %xmm0, %rdx; mov %rdx, %rax; ret");
FUNCTION(vex_before_loop, "vmovq %xmm0, %rax; 1: dec %rax; jnz 1b; ret");
FUNCTION(call_entry, "call plain_entry; ret");
FUNCTION(nop_entry, ".byte 0x0f, 0x1f, 0x44, 0, 0; push %rbp; pop %rbp; ret");
FUNCTION(locked_entry, "lock incl (%rdi); ret");
FUNCTION(stack_entry, "enter $0, $0; leave; ret");
FUNCTION(two_calls, "call plain_entry; call plain_entry; vzeroupper; ret");
FUNCTION(with_data, "jmp 1f; .byte 0xc3, 0xb8; 1: xor %eax, %eax; xor %eax, %eax; ret");

enum { NONE = -1 };

static Binary binary;

static void close_binary(void *opened) {
    binary_close(opened);
}

/* Gives `safe_offset` from the function's start. */
static SiteVerdict check(const char *name, uint64_t within, ProbeRole role) {
    _cleanup_(array_clear) FoundFunctions found = {0};
    uint64_t start;
    Error error;

    if (!binary.elf)
        cr_assert_geq(binary_open(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), "", NULL,
                                  at_teardown(close_binary, &binary), &error),
                      0);
    cr_assert_geq(binary_find(&binary, name, NULL, &found), 0);
    cr_assert_eq(found.count, 1, "%s", name);
    cr_assert_geq(elf_address_to_offset(binary.elf, found.items[0].code.address, &start), 0);

    SiteVerdict verdict = site_check(&binary, &(ProbeSite){start + within, role});
    verdict.safe_offset = verdict.safe_offset ? verdict.safe_offset - start : (uint64_t)NONE;
    return verdict;
}

Test(site_check, a_return_site_follows_a_real_call) {
    for (uint64_t offset = 0; offset < 16; offset++)
        cr_expect_eq(check("decoy_caller", offset, PROBE_RETURN).follows_call, offset == 15);
}

Test(site_check, no_probe_goes_inside_an_instruction) {
    for (uint64_t offset = 1; offset < 15; offset++)
        cr_expect_eq((int64_t)check("decoy_caller", offset, PROBE_RET).safe_offset, NONE);
}

Test(site_check, an_unsafe_instruction_gives_way_to_an_equivalent_one_or_to_none) {
    static const struct {
        const char *name;
        uint64_t within;
        ProbeRole role;
        int64_t safe;
    } cases[] = {
        {"plain_entry", 0, PROBE_ENTRY, 0},        {"vex_entry", 0, PROBE_ENTRY, 8},
        {"vex_before_loop", 0, PROBE_ENTRY, NONE}, {"call_entry", 0, PROBE_ENTRY, NONE},
        {"nop_entry", 0, PROBE_ENTRY, 5},          {"locked_entry", 0, PROBE_ENTRY, 3},
        {"stack_entry", 0, PROBE_ENTRY, NONE},     {"two_calls", 5, PROBE_RETURN, NONE},
        {"two_calls", 10, PROBE_RETURN, 13},       {"with_data", 0, PROBE_ENTRY, 0},
        {"with_data", 2, PROBE_RET, NONE},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        cr_expect_eq((int64_t)check(cases[i].name, cases[i].within, cases[i].role).safe_offset,
                     cases[i].safe, "%s+%d", cases[i].name, (int)cases[i].within);
}

Test(site_check, arguments_that_are_overwritten_by_then_are_left_out) {
    cr_expect_eq(check("vex_entry", 0, PROBE_ENTRY).arguments, 6);
    cr_expect_eq(check("vex_into_argument", 0, PROBE_ENTRY).arguments, 2);
}
