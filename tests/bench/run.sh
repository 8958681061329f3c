#!/bin/bash
# Usage: run.sh BUILD_DIRECTORY [NAME...]
# Runs the named benchmarks, or all. Exits with 1 if a target is missed.
# shellcheck disable=SC2317 # Each bench_ function is called by its name.
set -euo pipefail
build=$1
here=$(dirname "$0")
known=(decode trail triggers history stalls children session scale store soak)

# shellcheck source=tests/demo/daemon.sh
source "$here/../demo/daemon.sh"

bench_decode() {
    "$here/streams.sh" "$build/tests/rigs/ptgen/ptgen" "$build/streams"
    "$build/tests/bench/bench-decode" "$build/streams"
}

# Each thread's cache of freed blocks fills so slowly that it would pass for a leak.
bench_soak() (
    trap stop_daemon EXIT
    start_daemon env GLIBC_TUNABLES=glibc.malloc.tcache_count=0 "$build/daemon/pttraced" || exit
    cat <&3 >/dev/null &
    "${as_daemon_user[@]}" "$build/tests/bench/bench-soak" "$PTTRACE_SOCKET" 10000
)

bench_trail() (
    trap stop_daemon EXIT
    PTTRACE_ATTACH_ROUNDS=1000 "$build/tests/system/system-tests" --filter 'trail_sites_stress/*' ||
        return
    "$here/trail/build.sh" "$build" "$build/trail-programs" &&
        start_daemon "$build/daemon/pttraced" &&
        "$build/tests/bench/bench-trail" "$build/trail-programs" 2> >(grep -v "snapshot covers" >&2)
)

bench_triggers() (
    trap stop_daemon EXIT
    start_daemon "$build/daemon/pttraced" && "$build/tests/bench/bench-triggers" 2> >(grep -v "snapshot covers" >&2)
)

bench_history() {
    local status=0

    "$build/tests/bench/bench-history-cost" || status=1
    "$build/tests/bench/bench-history-reach" && return "$status"
}

bench_stalls() {
    "$build/tests/bench/bench-stalls" 600
}

bench_children() {
    "$build/tests/bench/bench-children"
}

bench_session() {
    "$build/tests/bench/bench-session"
}

bench_scale() {
    "$build/tests/bench/bench-scale"
}

bench_store() {
    "$build/tests/bench/bench-store"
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
