/* Which loop of compiled Java an instruction is in, by the polls for a safepoint. */
#include "common/runtimes/hotspot/internal.h"
#include "tests/support/support.h"

SUITE(java_loops);

enum { START = 0x1000, INNER_BODY = START, POLL = START + 3, OUTER_BODY = START + 8 };

/* Under the Serial and Parallel collectors, a loop over an int has no poll. The outer one is such.
 */
static const uint8_t nested_loops[] = {
    0x48, 0x03, 0x03, /* INNER_BODY: add rax, [rbx] */
    0x41, 0x85, 0x02, /* POLL:       test [r10], eax */
    0x75, 0xf8,       /*             jne INNER_BODY */
    0x48, 0xf7, 0xf9, /* OUTER_BODY: idiv rcx */
    0xff, 0xce,       /*             dec esi */
    0x75, 0xf1,       /*             jne INNER_BODY */
    0xc3,             /*             ret */
};

static bool read_code(void *context _unused_, uint64_t address, void *ret, size_t size) {
    cr_assert(address >= START && address + size <= START + sizeof(nested_loops));
    memcpy(ret, nested_loops + (address - START), size);
    return true;
}

static Polls loops_at(uint64_t pc) {
    Hotspot jvm = {.memory = {read_code}};
    Blob blob = {.code = START, .code_end = START + sizeof(nested_loops)};

    return hotspot_find_loops(&jvm, &blob, pc);
}

Test(java_loops, an_inner_loop_has_its_own_body_and_not_that_of_the_outer_one) {
    Polls inner = loops_at(INNER_BODY);

    cr_assert_eq(inner.count, 1);
    cr_assert_eq(inner.items[0], POLL);
    cr_assert_eq(loops_at(OUTER_BODY).count, 0);
}
