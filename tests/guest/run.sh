#!/bin/bash
# Usage: run.sh BUILD PTGEN GUEST_TESTS PUPPET FILE...
#
# Has ptgen watch the puppet rehearse, then runs the tests in the guest with those streams at hand.
set -euo pipefail

top=$(dirname "$(realpath "$0")")/../..
build=$1 ptgen=$2 puppet=$4
streams=$build/guest/streams

mkdir -p "$build/guest"
rm -rf "$streams"
"$ptgen" --timing mtc --noretcomp --psb-period 0 --interrupts 5000 -o "$streams" \
    -- "$puppet" rehearse
rm -r "$streams/recording"

exec "$top/tests/rigs/guest/run.sh" "$build" "$top/build/guest-kernel" "$streams" "${@:3}"
