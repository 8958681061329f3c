#!/bin/bash
# Usage: with-pttrail.sh PKG_CONFIG_PATH COMPILER ARGUMENT...
# Builds a program with libpttrail, as the manual tells users to.
set -euo pipefail

flags=$(PKG_CONFIG_PATH=$1 pkg-config --cflags --libs pttrail)
shift
eval 'exec "$@"' "$flags" # pkg-config quotes for the shell.
