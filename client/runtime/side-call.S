/*
 * record_on_stack(subject, kind, sp, top) calls pttrail_record(subject, kind, sp, 0, 0) on another
 * stack. It keeps every register, as a function's arguments or its result may be in any of them.
 */
#include <cet.h>

/* The x87, SSE, AVX and AVX-512 parts, and room for them in xsave's standard format. */
#define PARTS 0xe7
#define AREA_BYTES 2688
#define HEADER 512

    .text
    .globl record_on_stack
    .hidden record_on_stack
    .type record_on_stack, @function
record_on_stack:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
.irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push %\register
.endr
    lea -AREA_BYTES(%rcx), %rsp
    and $-64, %rsp

    /* xrstor faults unless the rest of the header is zero. */
.irp offset, 0, 8, 16, 24, 32, 40, 48, 56
    movq $0, HEADER + \offset(%rsp)
.endr
    mov %rdx, %r9
    mov $PARTS, %eax
    xor %edx, %edx
    cmpb $0, cpu_has_xsave(%rip)
    je 1f
    xsave64 (%rsp)
    jmp 2f
1:  fxsave64 (%rsp)

2:  mov %r9, %rdx
    xor %ecx, %ecx
    xor %r8d, %r8d
    call *pttrail_record@GOTPCREL(%rip)

    mov $PARTS, %eax
    xor %edx, %edx
    cmpb $0, cpu_has_xsave(%rip)
    je 3f
    xrstor64 (%rsp)
    jmp 4f
3:  fxrstor64 (%rsp)

4:  lea -9 * 8(%rbp), %rsp
.irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    pop %\register
.endr
    pop %rbp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size record_on_stack, . - record_on_stack

    .section .note.GNU-stack, "", @progbits
