#!/bin/bash
# Usage: build-debs.sh DIRECTORY
#
# Builds the packages from a copy of this tree, has lintian check them, and leaves them in
# DIRECTORY, which is emptied first.
set -euo pipefail
umask 022

output=$(realpath -m "$1")
cd "$(dirname "$0")/.."

rm -rf "$output"
mkdir -p "$output/source"
git ls-files -z --cached --others --exclude-standard |
    tar --create --null --files-from - --ignore-failed-read | tar --extract -C "$output/source"

(cd "$output/source" && dpkg-buildpackage --build=binary --no-sign)
rm -rf "$output/source"
lintian --fail-on error "$output"/*.changes
ls "$output"/*.deb
