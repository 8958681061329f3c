/*
 * Wrappers (--wrap) of the functions that can return twice. They tell the runtime, and then jump to
 * the real one with the stack as they found it.
 */
#include <cet.h>

.macro wrap name, tell
    .weak __wrap_\name
    .hidden __wrap_\name
    .type __wrap_\name, @function
__wrap_\name:
    .cfi_startproc
    _CET_ENDBR
    mov pttrail_state@GOTPCREL(%rip), %rax
    mov (%rax), %rax
    cmpl $0, (%rax)
    je 1f
    lea 8(%rsp), %rdx /* The third argument: the caller's stack pointer. */
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    call \tell@PLT
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
1:  jmp __real_\name@PLT
    .cfi_endproc
    .size __wrap_\name, . - __wrap_\name
.endm

    .text
    wrap vfork, pttrail_before_vfork
    wrap swapcontext, pttrail_mark_swap

/* The flags ask for this name, which links this file and wrap-jumps.c whatever calls them. */
    .globl pttrail_wrappers
    .hidden pttrail_wrappers
    .set pttrail_wrappers, 1b

    .section .note.GNU-stack, "", @progbits
