#!/bin/bash
# Usage: run.sh BUILD_DIRECTORY [OUTPUT_DIRECTORY]
# Starts a private daemon, records a small server under load, and shows what it did.
set -euo pipefail

build=$1
output=${2:-$build/../demo}
PATH=$build/client/ptctl:$PATH

# Debian gives perf events to root alone. Only the daemon needs them.
as_daemon_user=()
if ((EUID != 0 && $(</proc/sys/kernel/perf_event_paranoid) > 2)); then
    as_daemon_user=(sudo)
    sudo -v
fi

private=$("${as_daemon_user[@]}" mktemp -d "${TMPDIR:-/tmp}/pttrace-demo.XXXXXX")
"${as_daemon_user[@]}" chmod 755 "$private"
export PTTRACE_SOCKET=$private/control.sock

clean_up() {
    [[ -z ${server-} ]] || kill "$server"
    [[ -z ${daemon-} ]] || "${as_daemon_user[@]}" kill "$daemon"
    wait
    "${as_daemon_user[@]}" rm -rf "$private"
}
trap clean_up EXIT

show() {
    printf '\n$ %s\n' "$*" >&2
    "$@"
}

# The shell prints its pid and becomes the daemon, which sudo would otherwise hide.
# shellcheck disable=SC2016
exec 3< <(echo "socket-group = $(id -gn)" | "${as_daemon_user[@]}" sh -c 'echo $$; exec "$@" 2>&1' sh \
    "$build/daemon/pttraced" --config /dev/stdin --socket "$PTTRACE_SOCKET" --store "$private/store")
read -r daemon <&3
read -r greeting <&3
echo "$greeting" >&2
[[ $greeting == *listening* ]]

exec 4< <(exec "$build/tests/demo/demo-server")
server=$!
read -r port <&4

# A daemon without root may lock little memory, so it picks the size itself.
buffer=()
((EUID != 0 && ${#as_daemon_user[@]} == 0)) || buffer=(--buffer 16M)
show ptctl attach "$server" --name shop "${buffer[@]}"
echo "Sending 900 requests..." >&2
"$build/tests/demo/demo-server" "$port" 300
recording=$(show ptctl snapshot shop --reason demo)
echo "$recording"
show ptctl report "$recording" --top 15

mkdir -p "$output"
output=$(realpath "$output")
rm -rf "$output/recording"
cp -r "$recording" "$output/recording"
show ptctl decode "$output/recording" -o "$output/timeline.pftrace.gz"
printf '\nThe timeline is %s\nOpen it at https://ui.perfetto.dev\n' "$output/timeline.pftrace.gz"
