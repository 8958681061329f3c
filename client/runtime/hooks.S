/*
 * What -finstrument-functions calls. Each executable and library links its own hidden copy, so that
 * an idle call costs three loads and no trip through the PLT. libpttrail.so exports another, for
 * code that was linked without one.
 *
 * They are in assembly for the sake of rbp and rsp, which must be the instrumented function's.
 */
#include <cet.h>

#define TRAIL_ENTRY 0
#define TRAIL_EXIT 1

.macro hook name, kind
    .globl \name
    .type \name, @function
#ifdef HIDDEN_HOOKS
    .hidden \name
#endif
    .p2align 5
\name:
    .cfi_startproc
    _CET_ENDBR
    mov pttrail_state@GOTPCREL(%rip), %rax
    mov (%rax), %rax
    cmpl $0, (%rax)
    jne 1f
    ret
1:  mov (%rsp), %r8
.if \kind == TRAIL_EXIT
    /* gcc may jump here after the epilogue. We then return where the function would have. */
    xor %eax, %eax
    cmp %rsi, %r8
    cmove %rax, %r8
.endif
    mov $\kind, %esi
    lea 8(%rsp), %rdx
    mov %rbp, %rcx
    jmp *pttrail_record@GOTPCREL(%rip)
    .cfi_endproc
    .size \name, . - \name
.endm

    .section pttrail_hooks, "ax", @progbits
    hook __cyg_profile_func_enter, TRAIL_ENTRY
    hook __cyg_profile_func_exit, TRAIL_EXIT

#ifdef HIDDEN_HOOKS
/* Ahead of the module's own constructors, which are instrumented too. */
    .type announce, @function
announce:
    _CET_ENDBR
    jmp *pttrail_on_module@GOTPCREL(%rip)
    .size announce, . - announce

    .section .init_array.00100, "aw", @init_array
    .p2align 3
    .quad announce
#endif

    .section .note.GNU-stack, "", @progbits
