#!/bin/bash
# Usage: run.sh BUILD_DIRECTORY [OUTPUT_DIRECTORY]
# Starts a private daemon, catches a small server's rare slow request, and shows its cause.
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

start_daemon "$build/daemon/pttraced"
exec 4< <(exec "$build/tests/demo/demo-server")
server=$!
read -r port <&4

show ptctl attach "$server" --name shop --engine trail --on-slow handle_request:100ms
echo "Sending 900 requests, of which one in 600 is slow..." >&2
"$build/tests/demo/demo-server" "$port" 300
show ptctl recordings
recording=$(show ptctl stop shop | sed -n 1p)
echo "${recording:?no request was slow}"
show ptctl report "$recording" --top 15

mkdir -p "$output"
output=$(realpath "$output")
rm -rf "$output/recording"
cp -r "$recording" "$output/recording"
show ptctl decode "$output/recording" -o "$output/timeline.pftrace.gz"
show ptctl decode "$output/recording" -o "$output/timeline.svg"
printf '\nThe picture is %s\n' "$output/timeline.svg"
printf 'To zoom in, open %s at https://ui.perfetto.dev\n' "$output/timeline.pftrace.gz"
