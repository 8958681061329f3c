#!/bin/bash
# Usage: archive.sh ARCHIVE HOOKS_OBJECT OBJECT...
#
# Makes libpttrail.a. Hidden names clash with a program's own in a static link, so the objects are
# joined, and those names made local. The hooks stay apart, as most programs have their own copy.
set -euo pipefail

joined=${1%.a}.o
ld --relocatable -o "$joined" "${@:3}"
objcopy --localize-hidden "$joined"
rm -f "$1"
ar rcsD "$1" "$joined" "$2"
rm "$joined"
