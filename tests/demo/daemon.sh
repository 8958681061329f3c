# shellcheck shell=bash
# A private daemon, for the demo and the benchmarks.

# Probes take root, and on Debian so do perf events. Only the daemon needs them.
as_daemon_user=()
((EUID == 0)) || as_daemon_user=(sudo)

# start_daemon [env VARIABLE=VALUE] PTTRACED
# Waits until it serves, and points PTTRACE_SOCKET at it. It takes descriptor 3.
start_daemon() {
    local greeting

    private=$("${as_daemon_user[@]}" mktemp -d "${TMPDIR:-/tmp}/pttrace-private.XXXXXX")
    "${as_daemon_user[@]}" chmod 755 "$private"
    export PTTRACE_SOCKET=$private/control.sock

    # The shell prints its pid and becomes the daemon, which sudo would otherwise hide.
    # shellcheck disable=SC2016
    exec 3< <(echo "socket-group = $(id -gn)" | "${as_daemon_user[@]}" sh -c 'echo $$; exec "$@" 2>&1' sh \
        "$@" --config /dev/stdin --socket "$PTTRACE_SOCKET" --store "$private/store")
    read -r daemon <&3
    read -r greeting <&3
    echo "$greeting" >&2
    [[ $greeting == *listening* ]]
}

stop_daemon() {
    if [[ -n ${daemon-} ]]; then
        "${as_daemon_user[@]}" kill "$daemon"
        cat <&3 >/dev/null # Its output ends when it does.
    fi
    [[ -z ${private-} ]] || "${as_daemon_user[@]}" rm -rf "$private"
}
