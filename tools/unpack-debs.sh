#!/bin/bash
# Usage: unpack-debs.sh RELEASE DIRECTORY PACKAGE...
#
# Unpacks PACKAGEs of a Debian release into a new DIRECTORY, with what they depend on apart from the
# C and C++ runtimes, unless libc6 is a PACKAGE. RELEASE is a code name, and need not be the host's.
# Nothing is installed, and root is not needed. Exits with 77 without apt.
set -euo pipefail

# shellcheck source=tools/mirror.sh
source "$(dirname "$0")/mirror.sh"

release=$1 directory=$2
shift 2

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so $* of $release cannot be fetched" >&2
    exit 77
fi

work=$(realpath "$(mktemp -d "$directory.XXXXXX")")
trap 'rm -rf "$work"' EXIT
set_up_private_apt "$release" "$work"
apt-get -qq -c "$work/apt.conf" --download-only --no-install-recommends install "$@"

[[ " $* " == *" libc6 "* ]] || rm -f "$work"/archives/{libc6,libgcc-s1,libstdc++6}_*.deb
for package in "$work"/archives/*.deb; do
    dpkg-deb --extract "$package" "$work/tree"
done
mv -T "$work/tree" "$directory"
