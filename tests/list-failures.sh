#!/bin/bash
# Usage: list-failures.sh LOG
#
# Prints what went wrong in each suite of meson's JSON log: the start of each failed assertion, the
# failed tests' names, and what the sanitizers found. A suite that failed without any of those gets
# the end of its output.
set -euo pipefail

log=$1

# Criterion still passes a test whose process dies after its body, as it does on a leak.
silent_failure='crashed during its setup or teardown|ERROR: [A-Za-z]+Sanitizer'

findings() {
    awk -v silent_failure="$silent_failure" '
        /^\[----\] +$/ { next }
        /^\[----\] [^ ]/ { left = /\.[ch]:[0-9]+: / ? 12 : 0 }
        /^\[----\]/ { if (left-- > 0) print; next }
        /^\[FAIL\]|^SUMMARY: [A-Za-z]+Sanitizer/ || $0 ~ silent_failure'
}

output_of() {
    jq -r --arg name "$1" 'select(.name == $name) | .stdout, .stderr // ""' "$log"
}

jq -r --arg silent_failure "$silent_failure" '
    select((.result | IN("OK", "SKIP") | not) or (.stdout + .stderr | test($silent_failure)))
    | "\(.result) \(.name)"' "$log" |
    while read -r result name; do
        echo "[SUITE] $name in ${log%/meson-logs/*}: $result"
        output_of "$name" | findings | grep -a . || output_of "$name" | tail -n 12
    done | cut -c 1-200
