#!/bin/bash
# Usage: run.sh DIRECTORY PROGRAM [ARGUMENT...]
#
# Runs PROGRAM, and all that it starts, with the libipt that set-up.sh keeps in DIRECTORY.
set -euo pipefail

"$(dirname "$0")/set-up.sh" "$1"
LD_LIBRARY_PATH=$(realpath "$1")/lib
export LD_LIBRARY_PATH
shift

if [[ $(ldd "$1") != *"$LD_LIBRARY_PATH/libipt.so.2"* ]]; then
    echo "$1 does not load the libipt in $LD_LIBRARY_PATH" >&2
    exit 1
fi
exec "$@"
