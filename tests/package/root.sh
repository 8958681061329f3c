#!/bin/bash
# Usage: root.sh DIRECTORY PACKAGE...
#
# As root, makes a minimal Debian 12 with the PACKAGEs in DIRECTORY. Its apt reaches the mirror that
# this host's does, in the same way.
set -euo pipefail
umask 022

root=$1
shift

# shellcheck disable=SC2016 # apt expands these.
debian_sources() {
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' \
        'Identifier: Packages' | grep ' bookworm' | sort -u
}

sources=$(debian_sources || true)
mirror=$(awk '$3 == "bookworm" { print $2; exit }' <<<"$sources")
if [[ -z $mirror ]]; then
    echo "apt knows no mirror of Debian 12 here. Does 'apt-get update' fetch one?" >&2
    exit 1
fi
eval "$(apt-config shell http_proxy Acquire::http::Proxy https_proxy Acquire::https::Proxy)"
export http_proxy https_proxy

# What debootstrap mounts goes with this namespace, however it ends.
unshare --mount debootstrap --variant=minbase --include="$(IFS=, && echo "$*")" \
    bookworm "$root" "$mirror" >/dev/null

echo "$sources" >"$root/etc/apt/sources.list"
apt-config dump | sed -nE '/^Acquire::(Check-|https?::Proxy)/p' >"$root/etc/apt/apt.conf.d/50host"
cp /etc/hosts "$root/etc/hosts"
chroot "$root" apt-get clean
chroot "$root" apt-get -qq update
