#!/bin/bash
# Usage: threaded.sh BUILD SYSTEM_TESTS
#
# Builds the daemon with ThreadSanitizer in BUILD/threaded, runs the tests of threaded.txt against
# it, and fails on any race. The tests themselves and the client stay as BUILD has them.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
work=$1/threaded tests=$2
status=0

[[ -f $work/build.ninja ]] ||
    meson setup "$work" "$here/../.." -Db_sanitize=thread -Doptimization=g \
        -Dc_args=-fno-var-tracking >/dev/null
ninja -C "$work" --quiet build.ninja
mapfile -t programs < <(ninja -C "$work" -t targets rule c_LINKER | grep '^daemon/')
ninja -C "$work" --quiet "${programs[@]}"

# Reports go to files, where they also outlast a daemon that a test kills. The sanitizer's fixed
# layout of memory does not allow for all the address randomization of newer kernels.
rm -f "$work"/race.*
PTTRACE_DAEMON_DIR=$work/daemon TSAN_OPTIONS="log_path='$work/race'" \
    "$here/../selected.sh" "$here/threaded.txt" setarch --addr-no-randomize "$tests" || status=1

if compgen -G "$work/race.*" >/dev/null; then
    cat "$work"/race.* >&2
    status=1
fi
exit "$status"
