#!/bin/bash
# Usage: run.sh BUILD KERNEL_DIRECTORY DIRECTORY FILE...
#
# Boots a guest that has the FILEs in /opt/tests, runs the one named guest-tests as root, and
# exits as that did. Its logs land in DIRECTORY. CRITERION_TEST_PATTERN selects tests, as it does
# on the host.
set -euo pipefail

rig=$(dirname "$(realpath "$0")")
build=$1 kernel=$2 work=$3
shift 3

"$rig/kernel.sh" "$kernel"
"$rig/image.sh" "$build" "$kernel" "$work/root.img" "$@"
"$rig/boot.sh" "$work" "$kernel"
