#!/bin/bash
# Usage: set-up.sh DIRECTORY
#
# ptgen needs a qemu-x86_64 that loads plugins, and Debian 13's is static and cannot. On such a host
# this unpacks Debian 12's into DIRECTORY, and writes DIRECTORY/qemu-x86_64 to start it.
set -euo pipefail

directory=$1

if [[ $(qemu-x86_64 -help) == *-plugin* || -x $directory/qemu-x86_64 ]]; then
    exit 0
fi

rm -rf "$directory"
"$(dirname "$0")/../../../tools/unpack-debs.sh" bookworm "$directory" qemu-user
find "$directory/usr/bin" ! -type d ! -name qemu-x86_64 -delete

# LD_LIBRARY_PATH would reach the emulated program too.
install /dev/stdin "$directory/qemu-x86_64" <<'END'
#!/bin/sh
exec /lib64/ld-linux-x86-64.so.2 \
    --library-path "${0%/*}/usr/lib/x86_64-linux-gnu:${0%/*}/lib/x86_64-linux-gnu" \
    "${0%/*}/usr/bin/qemu-x86_64" "$@"
END
