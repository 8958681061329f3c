/*
 * What each executable and library links for its patch sites (proto/patch-sites.h): two hooks that
 * are within a call's reach, and the constructor and destructor that tell libpttrail of its tables.
 */
#include <cet.h>

/* A site is switched on only if it leads to code that has this mark before it. */
.macro hook name, mark, target
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 4
    .ascii "\mark"
\name:
    .cfi_startproc
    jmp *\target@GOTPCREL(%rip)
    .cfi_endproc
    .size \name, . - \name
.endm

/* First of the module's constructors, or last of its destructors: those have sites too. */
.macro tell name, array
    .type \name, @function
\name:
    .cfi_startproc
    _CET_ENDBR
    lea module_sites(%rip), %rdi
    jmp *pttrail_\name@GOTPCREL(%rip)
    .cfi_endproc
    .size \name, . - \name

    .pushsection .\array\().00100, "aw", @\array
    .p2align 3
    .quad \name
    .popsection
.endm

/* The linker defines these if there is such a section. */
.macro table section
    .weak __start_\section, __stop_\section
    .hidden __start_\section, __stop_\section
    .quad __start_\section, __stop_\section
.endm

    .section pttrail_hooks, "ax", @progbits
    hook pttrail_entry_hook, "pttrail>", pttrail_on_call
    hook pttrail_exit_hook, "pttrail<", pttrail_on_return
    tell add_sites, init_array
    tell remove_sites, fini_array

/* For gcc's calls that did not become sites: after `gcc -S`, or with -mcmodel=large. */
    .weak pttrail_site, __return__
    .hidden pttrail_site, __return__
    .type pttrail_site, @function
pttrail_site:
__return__:
    .cfi_startproc
    _CET_ENDBR
    ret
    .cfi_endproc
    .size pttrail_site, . - pttrail_site

    .section .data.rel.ro, "aw", @progbits
    .p2align 3
module_sites:
    .quad pttrail_entry_hook, pttrail_exit_hook
    table pttrail_sites
    table xray_instr_map
    table __patchable_function_entries

    .section .note.GNU-stack, "", @progbits
