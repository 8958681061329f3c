#!/bin/bash
# Usage: debian-root.sh RELEASE DIRECTORY PACKAGE...
#
# As root, makes a minimal Debian with the PACKAGEs in DIRECTORY. RELEASE is a code name, such as
# bookworm. Its apt reaches the mirror that this host's does, in the same way.
set -euo pipefail
umask 022

# shellcheck source=tools/mirror.sh
source "$(dirname "$0")/mirror.sh"

release=$1 root=$2
shift 2

sources=$(debian_sources "$release")
read -r _ mirror _ <<<"$sources"
eval "$(apt-config shell http_proxy Acquire::http::Proxy https_proxy Acquire::https::Proxy)"
export http_proxy https_proxy

# What debootstrap mounts goes with this namespace, however it ends.
unshare --mount debootstrap --variant=minbase --include="$(IFS=, && echo "$*")" \
    "$release" "$root" "$mirror" >/dev/null

echo "$sources" >"$root/etc/apt/sources.list"
apt-config dump | sed -nE '/^Acquire::(Check-|https?::Proxy)/p' >"$root/etc/apt/apt.conf.d/50host"
cp /etc/hosts "$root/etc/hosts"
chroot "$root" apt-get clean
chroot "$root" apt-get -qq update
