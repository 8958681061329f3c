/* What the OCaml binding calls under OCaml 5. They pass the caller's registers on to ocaml5.c. */
#include <cet.h>

#define TRAIL_SPAN_BEGIN 2
#define TRAIL_SPAN_END 3
#define TRAIL_NAMED_ENTRY 4

.macro report name, kind
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    _CET_ENDBR
    mov $\kind, %esi
    mov %rbx, %rdx
    mov %r14, %rcx
    mov (%rsp), %r8
    jmp ocaml5_record
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    report pttrail_ocaml5_begin, TRAIL_SPAN_BEGIN
    report pttrail_ocaml5_end, TRAIL_SPAN_END
    report pttrail_ocaml5_enter, TRAIL_NAMED_ENTRY

    .section .note.GNU-stack, "", @progbits
