#!/bin/bash
# Usage: run.sh BUILD_DIRECTORY [OUTPUT_DIRECTORY]
# Starts a private daemon and catches a small server's rare stall twice: in the plain program, with
# no function named, and then with every call in a build for `trail`.
set -euo pipefail

build=$1
output=${2:-$build/../demo}
PATH=$build/client/ptctl:$PATH

# shellcheck source=tests/demo/daemon.sh
source "$(dirname "$0")/daemon.sh"

clean_up() {
    [[ -z ${load-} ]] || kill "$load"
    [[ -z ${server-} ]] || kill "$server"
    stop_daemon
}
trap clean_up EXIT

show() {
    printf '\n$ %s\n' "$*" >&2
    "$@"
}

# start_server PROGRAM sets `server` and `port`.
start_server() {
    exec 4< <(exec "$build/tests/demo/$1")
    server=$!
    read -r port <&4
}

# Keeps the verdict of a report.
verdict() {
    sed -n '/^Engine/,$!p'
}

# A busy machine adds stalls of its own, so the demo looks out for the one that it has planted.
fault=rebuild_catalog

# Waits for the trigger's recording, for a minute or so.
await_recording() {
    for _ in {1..600}; do
        [[ $(ptctl report latest 2>/dev/null | verdict) != *$fault* ]] || return 0
        sleep 0.1
    done
    echo "No request was slow." >&2
    return 1
}

start_daemon "$build/daemon/pttraced"

printf '\n1. An unmodified server under load, and no function named.\n'
start_server demo-server
"$build/tests/demo/demo-server" "$port" 1000000 &
load=$!
show ptctl attach "$server" --name shop --on-stall 200ms --engine sample
await_recording
show ptctl report latest | verdict
ptctl stop shop >/dev/null
kill "$load" "$server"
load=

printf '2. The same server rebuilt for the trail engine, which sees every call.\n'
start_server demo-trail
show ptctl attach "$server" --name shop --engine trail --on-slow handle_request:200ms --min-interval 0s
echo "Sending 900 requests, of which one in 600 is slow..." >&2
"$build/tests/demo/demo-server" "$port" 300
recordings=$(show ptctl stop shop)
while read -r recording; do
    [[ $recording && $(ptctl report --json "$recording" 2>/dev/null) != *$fault* ]] || break
done <<<"$recordings"
echo "${recording:?no request was slow}"
show ptctl report "$recording" --top 5

mkdir -p "$output"
output=$(realpath "$output")
rm -rf "$output/recording"
cp -r "$recording" "$output/recording"
show ptctl decode "$output/recording" -o "$output/timeline.pftrace.gz"
show ptctl decode "$output/recording" -o "$output/timeline.svg"
printf '\nThe picture is %s\n' "$output/timeline.svg"
printf 'To zoom in, open %s at https://ui.perfetto.dev\n' "$output/timeline.pftrace.gz"
