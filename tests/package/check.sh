#!/bin/bash
# Usage: check.sh DIRECTORY KERNEL_DIRECTORY
#
# Tries the last commit as its users get it: installed from a clone, and as packages in a fresh
# Debian that is booted in the guest, there also as an upgrade of the last release. Nothing is
# installed on this machine. The guest's logs and the packages are left in DIRECTORY.
set -euo pipefail
umask 022

output=$1 kernel=$2
cd "$(dirname "$0")/../.."

# shellcheck source=tools/packages.sh
source tools/packages.sh
# shellcheck source=tests/demo/daemon.sh
source tests/demo/daemon.sh
# shellcheck source=tests/rigs/release/commit.sh
source tests/rigs/release/commit.sh

work=$(mktemp -d)
trap 'as_root rm -rf --one-file-system "$work"' EXIT

build_from_a_clone() {
    git clone --quiet "file://$PWD" "$work/clone"
    "$work/clone/tools/build-debs.sh" "$output"

    meson setup --prefix "$work/prefix" "$work/clone/build" "$work/clone"
    meson install -C "$work/clone/build" --quiet
    cp -r "$work/clone/tests/package" "$work/tests"

    git -C "$work/clone" checkout --quiet "$release_commit"
    "$work/clone/tools/build-debs.sh" "$output/last-release"
    rm -rf "$work/clone"
}

try_the_prefix() (
    cd "$work"
    export PKG_CONFIG_PATH=$work/prefix/lib/x86_64-linux-gnu/pkgconfig
    PATH=$work/prefix/bin:$PATH

    trap stop_daemon EXIT
    start_daemon "$work/prefix/bin/pttraced"
    tests/user.sh
)

# stage_packages FROM ROOT DIRECTORY_IN_ROOT
# The guest has no network, so what the packages depend on waits in apt's cache.
stage_packages() {
    local root=$2 directory=$2$3 packages

    as_root install -D -m 644 -t "$directory" "$1"/*_*.deb
    as_root rm -f "$directory"/*-dbgsym_*.deb
    packages=("$directory"/*.deb)
    as_root chroot "$root" apt-get -qq --download-only --no-install-recommends install \
        "${packages[@]#"$root"}"
}

try_the_packages() {
    local root=$work/root

    as_root tools/debian-root.sh bookworm "$root" systemd kmod gcc libc6-dev pkgconf
    as_root cp -r "$work/tests" "$root/opt/tests"
    as_root cp "$kernel/module/repoke.ko" "$root/opt/tests"
    as_root cp "$work/tests/guest-tests.service" "$root/etc/systemd/system"
    stage_packages "$output" "$root" /opt/tests
    stage_packages "$output/last-release" "$root" /opt/tests/last-release

    touch "$output/root.img"
    as_root /sbin/mke2fs -q -t ext4 -d "$root" "$output/root.img" 2G
    tests/rigs/guest/boot.sh "$output" "$kernel"
}

build_from_a_clone
try_the_prefix
try_the_packages
echo "The installation and the packages work."
