/*
 * Writes an event in the usual case: the thread has its ring, and no chore is due. Any other goes
 * to writer.c, whose append() writes the same bytes.
 *
 * On Intel CPUs next to nothing overlaps with rdtsc, so an event costs that plus the longest chain
 * of dependent instructions up to the next. The order here keeps that short, as no compiler does.
 */
#include <cet.h>

#include "client/runtime/hot-path.h"

#define PREFETCH_BYTES 512 /* A ring is larger than the nearest caches. */
#define FIRST_LAP (1 << 52)

.macro begin name
    .globl \name
    .type \name, @function
    .p2align 6
\name:
    .cfi_startproc
    _CET_ENDBR
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

/* Finds the thread's Writer and its TrailSlot, or goes to `otherwise`. Overwrites rax. */
.macro find writer, slot, otherwise
    mov own_state(%rip), %rax
    mov writer@gottpoff(%rip), \writer
    mov (%rax), %eax
    test %eax, %eax
    jz \otherwise
    cmp %fs:WRITER_STATE(\writer), %eax
    jne \otherwise
    mov %fs:WRITER_SLOT(\writer), \slot
    mov (\slot), %rax
    cmp %fs:WRITER_CHORE_INDEX(\writer), %rax
    jae \otherwise
.endm

/*
 * Gives the time in rax, the event's address in `at` and its index's lap in the top bits of rdx.
 * `at` starts as the slot. Overwrites rcx. append() says why the steps have this order.
 */
.macro take_place writer, at
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
    mov $1, %edx
    xadd %rdx, (\at)
    mov %fs:WRITER_MASK(\writer), \at
    and %rdx, \at
    shl $5, \at
    add %fs:WRITER_EVENTS(\writer), \at
    prefetcht0 PREFETCH_BYTES(\at)
    mov %fs:WRITER_LAP_SHIFT(\writer), %ecx
    shl %cl, %rdx
    and lap_bits(%rip), %rdx
.endm

/* Stores the rest of the event, with `what` in rdx, as trail_seal() has it. */
.macro seal at, stack, pc
    mov %rax, 8(\at)
    mov \stack, 16(\at)
    lea 1(%rax, \stack), %rax
.ifnb \pc
    add \pc, %rax
.endif
    add %rdx, %rax
    imul mixer(%rip), %rax
    and checksum_bits(%rip), %rax
.ifnb \pc
    or \pc, %rax
.endif
    mov %rax, 24(\at)
    mov %rdx, (\at)
.endm

.macro save registers:vararg
.irp register, \registers
    push %\register
    .cfi_adjust_cfa_offset 8
.endr
.endm

.macro restore registers:vararg
.irp register, \registers
    pop %\register
    .cfi_adjust_cfa_offset -8
.endr
.endm

/*
 * A patch site has called this in the midst of a function, so it must keep every register. The
 * return address is the site's end, and the function's own lies just above.
 */
.macro site_hook name, kind, slow_path
    begin \name
    save rax, rcx, rdx, rsi
    find %rcx, %rsi, 1f
    take_place %rcx, %rsi
    movabs $FIRST_LAP + (\kind << 48) - CALL_BYTES, %rcx
    add 32(%rsp), %rcx
    add %rcx, %rdx
    lea 48(%rsp), %rcx
    seal %rsi, %rcx
    .cfi_remember_state
    restore rsi, rdx, rcx, rax
    ret
1:  .cfi_restore_state
    restore rsi, rdx, rcx, rax
    jmp \slow_path
    end \name
.endm

    .text
    site_hook pttrail_on_call, KIND_CALL, on_call_slowly
    site_hook pttrail_on_return, KIND_RETURN, on_return_slowly

/* The subject is in rdi, the kind in esi, sp in rdx, bp in rcx and pc in r8. */
    begin pttrail_record
    find %r10, %r11, record_slowly
    sub %rdx, %rcx
    shr $3, %rcx
    mov $FAR_WORDS, %r9d
    cmp %r9, %rcx
    cmovb %rcx, %r9
    shl $48, %r9
    mov address_bits(%rip), %rax
    and %rax, %rdx
    or %rdx, %r9
    and %rax, %r8
    and %rax, %rdi
    add $FIRST_LAP >> 48, %esi
    shl $48, %rsi
    add %rsi, %rdi
    take_place %r10, %r11
    add %rdi, %rdx
    seal %r11, %r9, %r8
    ret
    end pttrail_record

    .section .rodata
    .p2align 3
address_bits:
    .quad (1 << 48) - 1
checksum_bits:
    .quad -(1 << 48)
lap_bits:
    .quad -(1 << 52)
mixer:
    .quad 0x9e3779b97f4a7c15

    .section .note.GNU-stack, "", @progbits
