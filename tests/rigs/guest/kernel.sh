#!/bin/bash
# Usage: kernel.sh DIRECTORY
#
# Leaves one of Debian 12's cloud kernels (vmlinuz), its headers (headers/), the modules that the
# tests load (modules/) and this rig's own, with the stand-in PT device (module/), in DIRECTORY,
# whose last part is the version: 6.1 or 6.12. The packages are unpacked there, never installed,
# and fetched only once.
set -euo pipefail

rig=$(dirname "$(realpath "$0")")
# shellcheck source=tools/mirror.sh
source "$rig/../../../tools/mirror.sh"

case ${1##*/} in
6.1) flavour=cloud-amd64 ;;
6.12) flavour=6.12-cloud-amd64 ;;
*)
    echo "$1 ends in neither 6.1 nor 6.12" >&2
    exit 2
    ;;
esac
mkdir -p "$1"
cd "$1"

# dependencies PACKAGE KINDS prints the packages linux-KIND* that PACKAGE needs.
dependencies() {
    apt-cache -c packages/apt.conf depends "$1" |
        awk -v kinds="^linux-($2)" '$1 == "Depends:" && $2 ~ kinds { print $2 }'
}

# keep_module NAME unpacks a module into modules/, after those that it needs, and lists each in
# modules/order. In a dependency's name, - and _ are the same.
keep_module() {
    local name=$1 needed

    [[ ! -f modules/$name.ko ]] || return 0
    xz --decompress --force --stdout "$(find tree/lib/modules -name "${name//[-_]/[-_]}.ko*")" \
        >"modules/$name.ko"
    for needed in $(tr '\0' '\n' <"modules/$name.ko" | sed -n 's/.*\bdepends=//p' | tr , ' '); do
        keep_module "$needed"
    done
    echo "$name.ko" >>modules/order
}

fetch() {
    local image headers support package name

    rm -rf packages tree module modules headers
    mkdir modules
    set_up_private_apt bookworm packages # The host may be another release.

    image=$(dependencies "linux-image-$flavour" image)
    headers=$(dependencies "linux-headers-$flavour" headers)
    mapfile -t support < <(dependencies "$headers" 'headers|kbuild')

    (cd packages && apt-get -qq -c apt.conf download "$image" "$headers" "${support[@]}")
    for package in packages/*.deb; do
        dpkg-deb --extract "$package" tree
    done
    for name in btrfs loop overlay; do
        keep_module "$name"
    done
    rm -rf packages tree/lib/modules

    # The headers expect to live in the host's /usr/src.
    sed -i "s|^include /usr/src|include $PWD/tree/usr/src|" "tree/usr/src/$headers/Makefile"
    ln -s "tree/usr/src/$headers" headers
    cp tree/boot/vmlinuz-* vmlinuz
}

build_module() {
    mkdir -p module
    cp -p "$rig"/{Kbuild,fakept.c,fakept.h,repoke.c} module/
    make --silent -C headers/ M="$PWD/module" CONFIG_DEBUG_INFO_BTF_MODULES= modules
}

[[ -f vmlinuz ]] || fetch
build_module
