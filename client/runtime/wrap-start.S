/*
 * Outside /usr/lib the flags have an rpath, and glibc's start-up code for -static-pie aborts if it
 * finds one. The flags cannot know how the program is linked, so this runs just before that code
 * (--wrap). If the program needs no library, it gives the rpath a tag that glibc ignores.
 *
 * Nothing has been relocated yet, and rax, r10 and r11 are the only free registers.
 */
#include <cet.h>

#define DT_NEEDED 1
#define DT_RPATH 15
#define DT_RUNPATH 29
#define DT_CHECKSUM 0x6ffffdf8
#define ENTRY_BYTES 16

    .weak _DYNAMIC
    .hidden _DYNAMIC

    .text
    .weak __wrap___libc_start_main
    .hidden __wrap___libc_start_main
    .type __wrap___libc_start_main, @function
__wrap___libc_start_main:
    .cfi_startproc
    _CET_ENDBR
    lea _DYNAMIC(%rip), %r10
    test %r10, %r10
    jz .Ldone

    mov %r10, %r11
.Lfind_library:
    mov (%r11), %rax
    cmp $DT_NEEDED, %rax
    je .Ldone
    add $ENTRY_BYTES, %r11
    test %rax, %rax
    jnz .Lfind_library

.Lfind_rpath:
    mov (%r10), %rax
    cmp $DT_RPATH, %rax
    je .Lretag
    cmp $DT_RUNPATH, %rax
    jne .Lnext
.Lretag:
    movq $DT_CHECKSUM, (%r10)
.Lnext:
    add $ENTRY_BYTES, %r10
    test %rax, %rax
    jnz .Lfind_rpath

.Ldone:
    jmp __real___libc_start_main@PLT
    .cfi_endproc
    .size __wrap___libc_start_main, . - __wrap___libc_start_main

    .section .note.GNU-stack, "", @progbits
