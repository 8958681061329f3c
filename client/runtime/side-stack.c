/*
 * A patch site's slow path. It calls libc and saves the vector registers, which takes kilobytes,
 * while a coroutine may have next to no stack to spare. So it runs on a stack of the thread's own.
 * Up to there it must not call libc, which may use any register.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "client/runtime/runtime.h"

/* Only the pages that get used take memory. */
enum { SIDE_STACK_BYTES = 64 << 10 };

static __thread struct {
    long base;
    bool in_use;
} side_stack __attribute__((tls_model("initial-exec")));

static inline _always_inline_ long call_kernel(long number, long a, long b, long c, long d) {
    register long fourth __asm__("r10") = d, no_file __asm__("r8") = -1, offset __asm__("r9") = 0;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(no_file), "r"(offset)
                     : "rcx", "r11", "memory");
    return number;
}

static inline _always_inline_ void unmap(void) {
    if (side_stack.base > 0)
        call_kernel(SYS_munmap, side_stack.base, SIDE_STACK_BYTES, 0, 0);
    side_stack.base = 0;
}

/* Signals wait, or their handlers would run on this stack too. */
void record_on_side_stack(uint64_t subject, TrailKind kind, uint64_t sp) {
    uint64_t all = UINT64_MAX, before;

    if (side_stack.in_use)
        return;
    call_kernel(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all, (long)&before, sizeof(all));
    side_stack.in_use = true;
    if (side_stack.base <= 0)
        side_stack.base = call_kernel(SYS_mmap, 0, SIDE_STACK_BYTES, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK);
    if (side_stack.base > 0)
        record_on_stack(subject, kind, sp, (uint64_t)side_stack.base + SIDE_STACK_BYTES);
    else
        writer_refuse(ENOMEM);

    /* Only a thread that has a ring hears of its own exit. */
    if (!writer_ring())
        unmap();
    side_stack.in_use = false;
    call_kernel(SYS_rt_sigprocmask, SIG_SETMASK, (long)&before, 0, sizeof(before));
}

void side_stack_free(void) {
    if (!side_stack.in_use)
        unmap();
}
