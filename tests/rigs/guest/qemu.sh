#!/bin/bash
# Usage: qemu.sh DIRECTORY
#
# Writes DIRECTORY/qemu-system-x86_64, once, to start a QEMU that can run the guest: the host's from
# version 10, and otherwise Debian 13's, which is unpacked there.
#
# Debian 12's is the more prone to the hang that repoke.c describes, and that cure is tried only on 10.
set -euo pipefail

directory=$1
[[ ! -x $directory/qemu-system-x86_64 ]] || exit 0
rm -rf "$directory"

if [[ $(qemu-system-x86_64 -version) =~ version\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 10)); then
    mkdir -p "$directory"
    ln -s "$(command -v qemu-system-x86_64)" "$directory"
    exit 0
fi

mkdir -p "$(dirname "$directory")"
"$(dirname "$0")/../../../tools/unpack-debs.sh" trixie "$directory" qemu-system-x86 libc6
install /dev/stdin "$directory/qemu-system-x86_64" <<'END'
#!/bin/sh
usr=${0%/*}/usr
lib=$usr/lib/x86_64-linux-gnu
QEMU_MODULE_DIR=$lib/qemu exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" \
    "$usr/bin/qemu-system-x86_64" -L "$usr/share/qemu" -L "$usr/share/seabios" "$@"
END
