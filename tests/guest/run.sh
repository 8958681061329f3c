#!/bin/bash
# Usage: run.sh BUILD KERNEL_VERSION PTGEN GUEST_TESTS PUPPET FILE...
#
# Has ptgen watch the puppet rehearse, then runs the tests in the guest with those streams at hand:
# all but those of host-only.txt on 6.1, and on a later kernel those that depend on it.
set -euo pipefail

top=$(dirname "$(realpath "$0")")/../..
build=$1 version=$2 ptgen=$3 puppet=$5
work=$build/guest/$version
selection=("$top/tests/guest/kernel-dependent.txt")

[[ $version != 6.1 ]] || selection=(--except "$top/tests/guest/host-only.txt")

mkdir -p "$work"
rm -rf "$work/streams"
"$ptgen" --timing mtc --noretcomp --psb-period 0 --awkward --interrupts 5000 -o "$work/streams" \
    -- "$puppet" rehearse
rm -r "$work/streams/recording"

exec "$top/tests/selected.sh" "${selection[@]}" "$top/tests/rigs/guest/run.sh" "$build" \
    "$top/build/guest-kernel/$version" "$work" "$work/streams" "${@:4}"
