#!/bin/bash
# Usage: build.sh SOURCE PROGRAM COMMAND...
#
# Builds PROGRAM from SOURCE with a compiler's COMMAND, and lists the functions that came from that
# source in PROGRAM.functions.
set -euo pipefail

source=$1 program=$2
shift 2

# functions_in FILE prints their names, less the suffixes of the parts that a compiler split off.
functions_in() {
    nm --demangle --defined-only "$1" | sed -En 's/^\S+ [tTW] //p' |
        sed -E 's/\.(cold|constprop|isra|llvm|localalias|part)\b.*//' | LC_ALL=C sort -u
}

"$@" -o "$program" "$source"
case $source in
*.c)
    "$@" -c -o "$program.o" "$source"
    functions_in "$program.o"
    rm "$program.o"
    ;;
*.go) functions_in "$program" | grep '^main\.' ;;
*.rs) functions_in "$program" | grep -E '^<?mixture::' ;;
esac >"$program.functions"
