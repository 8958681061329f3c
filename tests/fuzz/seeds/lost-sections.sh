# shellcheck shell=bash
small=(-s -z noseparate-code -z norelro)
cc "${small[@]}" -O2 -g -rdynamic -o c "$SOURCE/tests/programs/toolchain.c"
cc "${small[@]}" -nostdlib -static -o go "$SOURCE/tests/programs/go-table.S"
cc "${small[@]}" -nostdlib -pie -o go-pie "$SOURCE/tests/programs/go-table.S"
