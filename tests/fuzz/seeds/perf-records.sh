# shellcheck shell=bash
cp "$SOURCE"/tests/recordings/version-1/{sideband.bin,threads/*/samples.bin} .
