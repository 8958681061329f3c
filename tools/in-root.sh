#!/bin/bash
# Usage: in-root.sh ROOT COMMAND...
#
# As root, runs COMMAND in the Debian that debian-root.sh made in ROOT. There this checkout is /src,
# read-only, and its build/ is ROOT/build, apart from the Perfetto that the two share. The mounts are
# in a namespace of their own, and go when COMMAND ends.
set -euo pipefail

if [[ $1 != --unshared ]]; then
    exec unshare --mount --propagation private "$0" --unshared "$@"
fi
checkout=$(realpath "$(dirname "$0")/..")
cd "$2"
shift 2

mkdir -p build/perfetto src
cp /etc/{hosts,resolv.conf} etc/
mount --bind "$PWD" "$PWD"
cd "$PWD"
mount --types proc proc proc
mount --rbind /sys sys
mount --rbind /dev dev
mount --bind --read-only "$checkout" src
mount --bind build src/build
if [[ -d $checkout/build/perfetto ]]; then
    mount --bind --read-only "$checkout/build/perfetto" src/build/perfetto
fi

# Some tests read the history, which a worktree keeps elsewhere, and which root may not own.
if [[ -f $checkout/.git ]]; then
    history=$(git -c safe.directory="$checkout" -C "$checkout" rev-parse --git-common-dir)
    mkdir -p ".$history"
    mount --bind --read-only "$history" ".$history"
fi
printf '[safe]\n\tdirectory = /src\n' >root/.gitconfig

# After a mere chroot, the kernel refuses to make user namespaces, which some tests use.
pivot_root . mnt
cd /src
hash -r
umount --lazy /mnt

mapfile -t passed_on < <(env | grep -E '^(TERM|https?_proxy|no_proxy)=')
exec env --ignore-environment HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin "${passed_on[@]}" "$@"
