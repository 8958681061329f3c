/*
 * Two editions of a library, laid out alike. The entry and the return of the first's answer() both
 * lie inside the second's first instruction, so a breakpoint at either changes what that returns.
 */
    .text
    .globl answer
    .type answer, @function
.Lstart:

#if EDITION == 1
    .nops 4
    .globl only_in_the_first
    .type only_in_the_first, @function
only_in_the_first:
answer:
    mov $1, %eax
    ret
    .size only_in_the_first, . - only_in_the_first
#else
answer:
    movabs $0x2222222222222222, %rax
    ret
#endif
    .size answer, . - answer
    .org .Lstart + 16, 0x90

    .section .note.GNU-stack, "", @progbits
