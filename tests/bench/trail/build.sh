#!/bin/bash
# Usage: build.sh BUILD_DIRECTORY DIRECTORY
# Builds the programs that the trail benchmark runs, as a user would.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
duktape=/usr/share/duktape
with_pttrail=("$here/../../programs/with-pttrail.sh" "$1/client/runtime")
mkdir -p "$2"
cd "$2"

# calls NAME COMPILER...
calls() {
    "${@:2}" -O2 -o "calls-$1" "$here/calls.c" "$here/step.c"
    "${@:2}" -O2 -o "libstep-$1.so" -shared -fPIC "$here/step.c"
    "${@:2}" -O2 -o "library-$1" "$here/calls.c" "$PWD/libstep-$1.so"
}

# programs NAME C_COMPILER CXX_COMPILER [FLAG]. With --sites they are built with libpttrail.
programs() {
    local wrapper=() flags=(-O2)

    if [[ ${4-} == --sites ]]; then
        wrapper=("${with_pttrail[@]}" --sites)
    elif [[ -f json-$1 && json-$1 -nt $here/json.cc && script-$1 -nt $here/script.c ]]; then
        return
    else
        flags+=("${@:4}")
    fi
    "${wrapper[@]}" "$2" "${flags[@]}" -o "script-$1" -I"$duktape" "$here/script.c" \
        "$duktape/duktape.c" -lm &
    "${wrapper[@]}" "$3" "${flags[@]}" -o "json-$1" "$here/json.cc"
    wait $!
}

calls plain gcc
calls pg gcc -pg
calls hooks gcc -finstrument-functions
calls pttrail "${with_pttrail[@]}" gcc
calls pttrail-gcc "${with_pttrail[@]}" --sites gcc
calls pttrail-clang "${with_pttrail[@]}" --sites clang

programs gcc-plain gcc g++
programs gcc-pg gcc g++ -pg
programs gcc-sites gcc g++ --sites
programs clang-plain clang clang++
programs clang-pg clang clang++ -pg
programs clang-sites clang clang++ --sites
