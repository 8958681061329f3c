#!/bin/bash
# Usage: image.sh BUILD KERNEL_DIRECTORY IMAGE FILE...
#
# Makes the guest's root file system: the host's systemd and a few tools, the product as
# `meson install` lays it out from BUILD, what root/ holds, and the FILEs in /opt/tests.
set -euo pipefail
umask 022

rig=$(dirname "$(realpath "$0")")
build=$1 kernel=$2 image=$3
shift 3

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

host_programs=(
    /usr/lib/systemd/systemd{,-journald,-shutdown}
    /usr/bin/{journalctl,systemctl,systemd-sysusers,systemd-tmpfiles}
    /usr/bin/{btrfs,busybox,crun,install,prlimit,setpriv,unshare} /usr/sbin/mkfs.btrfs
)
# From systemd 255, this starts each unit's programs.
[[ ! -e /usr/lib/systemd/systemd-executor ]] || host_programs+=(/usr/lib/systemd/systemd-executor)
host_units=(
    {basic,local-fs,paths,shutdown,slices,sockets,sysinit,timers}.target
    systemd-journald.{service,socket} systemd-sysusers.service systemd-tmpfiles-setup.service
)

make_directories() {
    local name

    chmod 755 "$root"
    mkdir -p "$root"/{dev,etc,home,opt/tests,proc,root,run,sys,var/lib,var/log}
    mkdir -m 1777 "$root"/{tmp,var/tmp}
    for name in bin lib lib64 sbin; do
        mkdir -p "$root/usr/$name"
        ln -s "usr/$name" "$root/$name"
    done
}

# copy_from_host PATH... keeps each path, and works whether or not the host has merged /usr.
copy_from_host() {
    local path

    for path; do
        [[ -e $path ]] || path=${path#/usr}
        install -D "$path" "$root$path"
    done
}

add_system() {
    local name units=/usr/lib/systemd/system

    copy_from_host "${host_programs[@]}" "${host_units[@]/#/$units/}" /etc/os-release
    for name in $(busybox --list); do
        [[ -e $root/usr/bin/$name ]] || ln -s busybox "$root/usr/bin/$name"
    done
    cp -r "$rig/root/." "$root"
    chmod -R a-x,a+X "$root$units"
    cp -r "$kernel/module"/*.ko "$kernel/modules" "$root/opt/tests"
    ln -s . "$root/opt/tests/programs"
    touch "$root/etc/machine-id"
}

# Just enough for `python3 -S`, which finds its library by os.py.
add_python() {
    local library

    library=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
    copy_from_host /usr/bin/python3 "$library"/{linecache,os,encodings/{__init__,aliases,utf_8}}.py
    mkdir "$root$library/lib-dynload"
}

add_libraries() {
    local libraries

    # ldd fails on what is not a dynamic program. pthread_exit() loads libgcc_s on its own.
    mapfile -t libraries < <(
        { find "$root" -type f -executable -exec ldd {} + 2>/dev/null || true; } |
            grep -oP '\s\K/\S+(?= \(0x)' | sort -u
    )
    copy_from_host "${libraries[@]}" /usr/lib/x86_64-linux-gnu/libgcc_s.so.1
}

make_directories
add_system
add_python
meson install -C "$build" --no-rebuild --quiet --destdir "$root"
cp -r "$@" "$root/opt/tests"
add_libraries
chmod -R a+rX "$root"

# Under fakeroot, every file belongs to root.
rm -f "$image"
fakeroot /sbin/mke2fs -q -t ext4 -d "$root" "$image" 1G >/dev/null
