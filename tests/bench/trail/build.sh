#!/bin/bash
# Usage: build.sh BUILD_DIRECTORY DIRECTORY
# Builds the programs that the trail benchmark runs, as a user would. Duktape is compiled only once.
set -euo pipefail
build=$1
here=$(realpath "$(dirname "$0")")
duktape=/usr/share/duktape
mkdir -p "$2"
cd "$2"

export PKG_CONFIG_PATH=$build/client/runtime
read -ra cflags < <(pkg-config --cflags pttrail)
read -ra libs < <(pkg-config --libs pttrail)

# calls NAME [FLAG...]
calls() {
    gcc -O2 -o "calls-$1" "$here/calls.c" "$here/step.c" "${@:2}"
    gcc -O2 -o "libstep-$1.so" -shared -fPIC "$here/step.c" "${@:2}"
    gcc -O2 -o "library-$1" "$here/calls.c" "$PWD/libstep-$1.so" "${@:2}"
}

# script NAME [COMPILER_FLAG...]
script() {
    [[ -f duktape-$1.o ]] || gcc -O2 -o "duktape-$1.o" -c "$duktape/duktape.c" "${@:2}"
    gcc -O2 -o "script-$1" -I"$duktape" "$here/script.c" "duktape-$1.o" -lm ${2+"${libs[@]}"}
}

calls plain
calls trail "${cflags[@]}" "${libs[@]}"
calls pg -pg
calls hooks -finstrument-functions

script plain &
script trail "${cflags[@]}"
wait $!

# The recipe of docs/trail.md.
PTTRAIL_FILE=first.trail ./script-trail 1 >/dev/null
tiny=$("$build/client/ptctl/ptctl" report --json first.trail |
    jq -r '[.functions[] | select(.calls > 100 and .totalNs / .calls < 1000).name] | join(",")')
rm first.trail
script lean "${cflags[@]}" -finstrument-functions-exclude-function-list="$tiny"
