#!/bin/bash
# Usage: set-up.sh DIRECTORY
#
# Builds the last release from this repository's history, once, and installs it in DIRECTORY.
# Exits with 77 and the reason where git does not have it, as in a tarball or a shallow clone.
set -euo pipefail

top=$(dirname "$(realpath "$0")")/../../..
# shellcheck source=tests/rigs/release/commit.sh
source "$top/tests/rigs/release/commit.sh"
prefix=$(realpath -m "$1")

mkdir -p "$prefix"
exec 9<"$prefix"
flock 9 # Tests run side by side.
[[ ! -f $prefix/$release_commit ]] || exit 0

if ! git -C "$top" cat-file -e "$release_commit^{commit}" 2>/dev/null; then
    echo "git does not have the last release here" >&2
    exit 77
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git -C "$top" archive "$release_commit" | tar -x -C "$work"
meson setup "$work/build" "$work" --prefix "$prefix" --libdir lib --buildtype plain >/dev/null
ninja -C "$work/build" --quiet >&2
meson install -C "$work/build" --no-rebuild --quiet
touch "$prefix/$release_commit"
