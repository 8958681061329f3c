# shellcheck shell=bash
for recording in "$SOURCE"/tests/recordings/*/; do
    cp "$recording/manifest.json" "$(basename "$recording")"
done
