# shellcheck shell=bash
cc -O2 -gdwarf-5 -o program "$SOURCE/tests/programs/inlining.c"
objcopy --dump-section .debug_line=lines program
rm program
