#!/bin/bash
# Usage: set-up.sh DIRECTORY
#
# Debian 12 has libipt 2.0 and Debian 13 has 2.1, which share a soname and differ in behaviour. This
# puts the one that the host lacks in DIRECTORY/lib, unless it is there already. Exits with 77 if
# the host is not Debian.
set -euo pipefail

directory=$1

mkdir -p "$directory"
exec {lock}<"$directory"
flock "$lock" # Tests run side by side, and each makes sure of the rig.

case $(dpkg-query --show --showformat '${Version}' libipt2 2>/dev/null) in
2.0*) release=trixie ;;
*) release=bookworm ;;
esac

if [[ ! -d $directory/$release ]]; then
    "$(dirname "$0")/../../../tools/unpack-debs.sh" "$release" "$directory/$release" libipt2
fi
ln -sfn "$release/usr/lib/x86_64-linux-gnu" "$directory/lib"
