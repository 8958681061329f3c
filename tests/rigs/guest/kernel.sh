#!/bin/bash
# Usage: kernel.sh DIRECTORY
#
# Leaves Debian's cloud kernel (vmlinuz), its headers (headers/) and the stand-in PT device built
# for it (module/fakept.ko) in DIRECTORY. The packages are unpacked there, never installed, and
# fetched only once.
set -euo pipefail

rig=$(dirname "$(realpath "$0")")
mkdir -p "$1"
cd "$1"

# dependencies PACKAGE prints the kernel packages that PACKAGE needs, the compiler aside.
dependencies() {
    apt-cache depends "$1" | awk '$1 == "Depends:" && $2 ~ /^linux-(image|headers|kbuild)/ { print $2 }'
}

fetch() {
    local image headers support package

    image=$(dependencies linux-image-cloud-amd64)
    headers=$(dependencies linux-headers-cloud-amd64)
    mapfile -t support < <(dependencies "$headers")

    rm -rf packages tree module headers
    mkdir packages
    (cd packages && apt-get -qq -o APT::Sandbox::User="$(id -un)" \
        download "$image" "$headers" "${support[@]}")
    for package in packages/*.deb; do
        dpkg-deb --extract "$package" tree
    done
    rm -rf packages tree/lib/modules

    # The headers expect to live in the host's /usr/src.
    sed -i "s|^include /usr/src|include $PWD/tree/usr/src|" "tree/usr/src/$headers/Makefile"
    ln -s "tree/usr/src/$headers" headers
    cp tree/boot/vmlinuz-* vmlinuz
}

build_module() {
    mkdir -p module
    cp -p "$rig"/{Kbuild,fakept.c,fakept.h} module/
    make --silent -C headers/ M="$PWD/module" CONFIG_DEBUG_INFO_BTF_MODULES= modules
}

[[ -f vmlinuz ]] || fetch
build_module
