#!/bin/sh
# Prints an initialiser for each system call that the kernel's headers know. The arguments are the
# C compiler.
set -eu

macros=$(echo '#include <asm/unistd_64.h>' | "$@" -E -dM -)
echo "$macros" | sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$/[\2] = "\1",/p' | LC_ALL=C sort
