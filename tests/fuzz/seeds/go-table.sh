# shellcheck shell=bash
cc -c -o table.o "$SOURCE/tests/programs/go-table.S"
objcopy --dump-section .gopclntab=table table.o
rm table.o
