#!/bin/bash
# Usage: run.sh BUILD_DIRECTORY [NAME...]
# Runs the named benchmarks, or all. Exits with 1 if a target is missed.
set -euo pipefail
build=$1
here=$(dirname "$0")
known=(decode)

bench_decode() {
    "$here/streams.sh" "$build/tests/rigs/ptgen/ptgen" "$build/streams"
    "$build/tests/bench/bench-decode" "$build/streams"
}

names=("${@:2}")
((${#names[@]} > 0)) || names=("${known[@]}")
status=0
for name in "${names[@]}"; do
    if [[ " ${known[*]} " != *" $name "* ]]; then
        echo "'$name' is not one of: ${known[*]}" >&2
        exit 2
    fi
    printf '\n== %s\n' "$name"
    "bench_$name" || status=1
done
exit "$status"
