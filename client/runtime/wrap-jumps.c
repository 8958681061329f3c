/*
 * The linker sends a module's longjmps, throws, catches and switches of context here (--wrap). Each
 * leaves a mark (proto/trail-marks.h) and then jumps to the real function. No frame of ours stays
 * on the stack, as a context may be resumed twice, and by then such a frame would be overwritten.
 */
#include <ucontext.h>

#include "client/runtime/runtime.h"
#include "proto/trail-marks.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names

/* Weak, so that a program's own wrapper of the same function takes the place of ours. */
#define WRAPPER __attribute__((weak))

static void mark(TrailMark kind, uint64_t context, uint64_t sp, uint64_t bp, uint64_t pc) {
    pttrail_record(trail_mark_subject(kind, context), TRAIL_MARK, sp, bp, pc);
}

/* Asking for a function's frame address gives it a frame: the caller's rbp, and its pc. */
#define MARK_FOR_CALLER(kind)                                         \
    do {                                                              \
        const uint64_t *frame = __builtin_frame_address(0);           \
        if (*pttrail_state)                                           \
            mark(kind, 0, (uint64_t)(frame + 2), frame[0], frame[1]); \
    } while (0)

/*
 * C programs lack these, so the references are weak. In a static link that pulls nothing out of
 * libstdc++.a, but each shares its member with a function that its callers need too:
 * __cxa_free_exception, __cxa_throw and __cxa_end_catch.
 */
#define WRAP_CXX(type, name, parameters, arguments, kind) \
    __attribute__((weak)) type __real_##name parameters;  \
    type __wrap_##name parameters;                        \
    WRAPPER type __wrap_##name parameters {               \
        MARK_FOR_CALLER(kind);                            \
        return __real_##name arguments;                   \
    }

WRAP_CXX(void *, __cxa_allocate_exception, (size_t size), (size), TRAIL_MARK_THROW)
WRAP_CXX(void *, __cxa_rethrow, (void), (), TRAIL_MARK_THROW)
WRAP_CXX(void *, __cxa_begin_catch, (void *exception), (exception), TRAIL_MARK_CATCH)

/* glibc scrambles the addresses in a jmp_buf with a secret from the thread's control block. */
static uint64_t unscramble(uint64_t word) {
    uint64_t secret;

    __asm__("mov %%fs:0x30, %0" : "=r"(secret));
    return (word >> 17 | word << 47) ^ secret;
}

static void mark_jump(const uint64_t *buffer) {
    enum { SAVED_BP = 1, SAVED_SP = 6, SAVED_PC = 7 };
    uint64_t sp = unscramble(buffer[SAVED_SP]), pc = unscramble(buffer[SAVED_PC]);

    /* Another library's jmp_buf gives no addresses, and its jump then goes unmarked. */
    if (sp == trail_address(sp) && pc == trail_address(pc))
        mark(TRAIL_MARK_JUMP, 0, sp, unscramble(buffer[SAVED_BP]), pc);
}

#define WRAP_JUMP(name)                                       \
    void __real_##name(uint64_t *buffer, int value);          \
    void __wrap_##name(uint64_t *buffer, int value);          \
    WRAPPER void __wrap_##name(uint64_t *buffer, int value) { \
        if (*pttrail_state)                                   \
            mark_jump(buffer);                                \
        __real_##name(buffer, value);                         \
    }

WRAP_JUMP(longjmp)
WRAP_JUMP(_longjmp)
WRAP_JUMP(siglongjmp)
WRAP_JUMP(__longjmp_chk)

/*
 * A saved context carries the time of its saving, in a register that only signals fill in and that
 * nothing loads. So a thread cannot take it for an older one that had the same stack pointer.
 */
enum { REG_STAMP = REG_CR2 };

static uint64_t context_number(greg_t stamp, uint64_t sp) {
    return (uint64_t)stamp + sp;
}

static void mark_switch(const ucontext_t *to) {
    const greg_t *saved = to->uc_mcontext.gregs;
    uint64_t sp = (uint64_t)saved[REG_RSP];

    /* makecontext() leaves a return address on top. Others have the alignment of a call. */
    if (sp % 16 == sizeof(uint64_t))
        mark(TRAIL_MARK_NEW_STACK, 0, sp + sizeof(uint64_t), 0, 0);
    else
        mark(TRAIL_MARK_SWITCH, context_number(saved[REG_STAMP], sp), sp, (uint64_t)saved[REG_RBP],
             (uint64_t)saved[REG_RIP]);
}

int __real_setcontext(const ucontext_t *to);
int __wrap_setcontext(const ucontext_t *to);

WRAPPER int __wrap_setcontext(const ucontext_t *to) {
    if (*pttrail_state)
        mark_switch(to);
    return __real_setcontext(to);
}

/* wrap-calls.S has the wrapper, as compilers make no tail call to what may return twice. */
void pttrail_mark_swap(ucontext_t *from, const ucontext_t *to, uint64_t sp);

void pttrail_mark_swap(ucontext_t *from, const ucontext_t *to, uint64_t sp) {
    greg_t *saved = from->uc_mcontext.gregs;

    saved[REG_STAMP] = (greg_t)__builtin_ia32_rdtsc();
    mark(TRAIL_MARK_SUSPEND, context_number(saved[REG_STAMP], sp), sp, 0, 0);
    if (to == from)
        mark(TRAIL_MARK_SWITCH, context_number(saved[REG_STAMP], sp), sp, 0, 0);
    else
        mark_switch(to);
}

// NOLINTEND(bugprone-reserved-identifier)
