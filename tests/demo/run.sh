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
    [[ -z ${server-} ]] || kill "$server"
    stop_daemon
}
trap clean_up EXIT

show() {
    printf '\n$ %s\n' "$*" >&2
    "$@"
}

# catch PROGRAM ATTACH_OPTION... loads the server until it has stalled, and sets `recording`.
catch() {
    local port

    exec 4< <(exec "$build/tests/demo/$1")
    server=$!
    read -r port <&4

    show ptctl attach "$server" --name shop "${@:2}"
    echo "Sending 900 requests, of which one in 600 is slow..." >&2
    "$build/tests/demo/demo-server" "$port" 300
    recording=$(show ptctl stop shop | sed -n 1p)
    echo "${recording:?no request was slow}"
    kill "$server"
    server=
}

start_daemon "$build/daemon/pttraced"

printf '\n1. An unmodified server, and no function named.\n'
catch demo-server --engine sample --on-stall 200ms
show ptctl report "$recording" | sed -n '/^Engine/,$!p'

printf '2. The same server rebuilt for the trail engine, which sees every call.\n'
catch demo-server-trail --engine trail --on-slow handle_request:200ms
show ptctl report "$recording" --top 5

mkdir -p "$output"
output=$(realpath "$output")
rm -rf "$output/recording"
cp -r "$recording" "$output/recording"
show ptctl decode "$output/recording" -o "$output/timeline.pftrace.gz"
show ptctl decode "$output/recording" -o "$output/timeline.svg"
printf '\nThe picture is %s\n' "$output/timeline.svg"
printf 'To zoom in, open %s at https://ui.perfetto.dev\n' "$output/timeline.pftrace.gz"
