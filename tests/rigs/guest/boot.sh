#!/bin/bash
# Usage: boot.sh DIRECTORY KERNEL_DIRECTORY
#
# Boots DIRECTORY/root.img into its guest-tests.service, and exits as that did. The image is used
# up, and the logs are left beside where it was.
set -euo pipefail

rig=$(dirname "$(realpath "$0")")
work=$1 kernel=$2 qemu=$rig/../../../build/qemu-system
limit_seconds=4200 # For a guest that hangs. Beside the other suites, a sound one can take 30 minutes.

# The tests' output is the second serial port. The console and the journal go to files.
boot() {
    local options=(
        console=ttyS0 quiet panic=-1 tsc=reliable mitigations=off
        init_on_alloc=0 randomize_kstack_offset=off
        norandmaps # QEMU can then reuse its translation of a program from one run to the next
        root=/dev/nvme0n1 rootwait rw init=/lib/systemd/systemd
        systemd.unit=guest-tests.service systemd.show_status=no
        "systemd.setenv=CRITERION_TEST_PATTERN=${CRITERION_TEST_PATTERN:-*}"
        "systemd.setenv=PTTRACE_EVERY_FUNCTION=${PTTRACE_EVERY_FUNCTION:-0}"
    )

    # Emulated, these only cost time: a fifth level of page tables, copying memory a byte at a time,
    # and a change of mode at each access to a process's memory.
    local cpu=max,vendor=GenuineIntel,-la57,-erms,-fsrm,-fsrs,-fsrc,-fzrm,-smap,-pku

    # One CPU would hide a ring that is read without being stopped.
    timeout --foreground "$limit_seconds" "$qemu/qemu-system-x86_64" \
        -accel tcg -machine pc -cpu "$cpu" -smp 2 -m 1024 \
        -nodefaults -no-user-config -nic none -display none -no-reboot \
        -serial "file:$work/console.log" -serial stdio -serial "file:$work/journal.log" \
        -drive "file=$work/root.img,format=raw,if=none,id=root,cache=unsafe" \
        -device nvme,drive=root,serial=root \
        -kernel "$kernel/vmlinuz" -append "${options[*]}" </dev/null
}

"$rig/qemu.sh" "$qemu"
boot | sed -u 's/\r$//' | tee "$work/tests.log" || echo "QEMU failed or ran out of time." >&2
rm "$work/root.img"

# The kernel logs each process that a unit's SystemCallFilter= kills.
if grep -a 'type=1326' "$work/journal.log" >&2; then
    echo "A unit lacks the system calls above." >&2
    exit 1
fi

# QEMU's own status says nothing about what happened inside.
if grep -qE 'BUG:|WARNING:|Kernel panic' "$work/console.log" ||
    ! grep -qx 'guest-tests: success' "$work/tests.log"; then
    tail -n 30 "$work/console.log" >&2
    echo "The guest tests failed. The guest's console and journal are in $work." >&2
    exit 1
fi
