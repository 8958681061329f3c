/*
 * Functions with an instruction that a uprobe gets wrong just where a trigger would put one. Each
 * takes an integer in rdi and a double in xmm0, and returns an integer.
 *
 * Linux 6.1 and 6.12 take a VEX instruction for the legacy one with the same opcode. Where that is
 * a jump, a call or a no-op, they emulate it instead.
 */
.macro function name
    .globl \name
    .type \name, @function
    .p2align 4
\name:
.L\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

/* Runs one instruction, and returns the low half of xmm0. */
.macro begins_with mnemonic, operands:vararg
function begins_with_\mnemonic
    \mnemonic \operands
    movq %xmm0, %rax
    ret
end begins_with_\mnemonic
.endm

    .text

begins_with vpshufd, $1, %xmm0, %xmm0      /* opcode 70, as jo */
begins_with vpcmpeqb, %xmm0, %xmm0, %xmm0  /* 74, as je */
begins_with vpsubsb, %xmm0, %xmm0, %xmm0   /* e8, as call */
begins_with vpsubsw, %xmm0, %xmm0, %xmm0   /* e9, as jmp */
begins_with vpor, .Lones(%rip), %xmm0, %xmm0 /* eb, as jmp */

/* Opcode 7e. A probe that moves past it no longer finds the first argument in its register. */
function begins_with_vmovq
    vmovq %xmm0, %rdi
    lea 1(%rdi), %rax
    ret
end begins_with_vmovq

/* Opcode 7f. */
function begins_with_vmovdqu
    vmovdqu %xmm0, -16(%rsp)
    mov -16(%rsp), %rax
    movq $0, -16(%rsp)
    ret
end begins_with_vmovdqu

function doubles
    addsd %xmm0, %xmm0
    ret
end doubles

/* Its end shows only in its callers. */
function ends_by_a_jump
    mov %rdi, %rax
    jmp .Ldoubles
end ends_by_a_jump

function resumes_with_vmovq
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call .Lends_by_a_jump
    vmovq %xmm0, %rax
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    ret
end resumes_with_vmovq

/* The kernel emulates a probed call without a push to the shadow stack. */
function begins_with_a_call
    call .Ldoubles
    movq %xmm0, %rax
    ret
end begins_with_a_call

function resumes_with_a_call
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call .Lends_by_a_jump
    call .Ldoubles
    movq %xmm0, %rax
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    ret
end resumes_with_a_call

function ordinary
    lea 1(%rdi), %rax
    ret
end ordinary

    .section .rodata
.Lones:
    .quad 0x1111, 0

    .section .note.GNU-stack, "", @progbits
