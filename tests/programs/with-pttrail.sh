#!/bin/bash
# Usage: with-pttrail.sh PKG_CONFIG_PATH [--sites] COMPILER ARGUMENT...
# Builds a program with libpttrail, as the manual tells users to. --sites gives it patch sites.
set -euo pipefail

export PKG_CONFIG_PATH=$1
package=pttrail
shift
if [[ $1 == --sites ]]; then
    shift
    [[ $1 == *clang* ]] && package=pttrail-clang || package=pttrail-gcc
fi
flags=$(pkg-config --cflags --libs "$package")
eval 'exec "$@"' "$flags" # pkg-config quotes for the shell.
