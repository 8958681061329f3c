/*
 * The least that passes for a program of Go 1.20: one function, with one inlined call. Fuzzers
 * start from it, as a real table is a megabyte long.
 */
        .text
        .globl _start
_start: .fill 32, 1, 0x90

        .section .gopclntab, "a"
table:  .long 0xfffffff1, 0x08010000
        .quad 1, 1, 0
        .quad names - table, units - table, files - table, runs - table, index - table
names:  .asciz "main.outer"
inner:  .asciz "main.inner"
units:  .long 0
files:  .asciz "main.go"
runs:   .byte 0
depths: .byte 2, 4, 48, 28, 0
file:   .byte 2, 32, 0
lines:  .byte 22, 8, 4, 24, 0
inlines:.byte 0, 8, 2, 8, 1, 16, 0
index:  .long 0, outer - index, 32
outer:  .long 0, 0, 0, 0, depths - runs, file - runs, lines - runs, 3, 0, 10
        .byte 0, 0, 0, 4
        .long 0, 0, inlines - runs
        .long -1, -1, -1, call - table
call:   .long 0, inner - names, 4, 12

        .section .go.buildinfo, "aw"
        .ascii "\377 Go buildinf:"

        .data
        .quad table, names
        .fill 18, 8, 0
        .quad _start, _start + 32, _start
        .fill 17, 8, 0
        .quad table

        .section .note.GNU-stack
