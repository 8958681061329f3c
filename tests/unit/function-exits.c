/* Which places in a binary may be probed as a caller's. */
#include "daemon/worker/function-exits.h"
#include "common/io.h"
#include "tests/support/support.h"

SUITE(function_exits);

/* The constant holds the bytes of a call, which end at offset 7. The real call ends at 15. */
__asm__(".pushsection .text\n"
        ".type decoy_caller, @function\n"
        "decoy_caller: movabs $0xe8, %rax; call decoy_caller; ret\n"
        ".size decoy_caller, . - decoy_caller\n"
        ".popsection");

static int find_decoy(const ElfFunction *function, void *found) {
    if (streq(function->name, "decoy_caller"))
        *(ElfFunction *)found = *function;
    return 0;
}

Test(function_exits, a_return_site_follows_a_real_call) {
    _cleanup_close_ int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    _cleanup_(elf_endp) Elf *elf = NULL;
    ElfFunction decoy = {0};
    Error error;

    cr_assert_geq(elf_open_x86_64(fd, &elf, &error), 0);
    elf_visit_functions(elf, find_decoy, &decoy);
    cr_assert_eq(decoy.size, 16);
    for (uint64_t offset = 0; offset <= decoy.size; offset++)
        cr_expect_eq(exits_is_return_site(elf, decoy.address, decoy.address + offset),
                     offset == 15);
}
