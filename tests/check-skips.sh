#!/bin/bash
# Usage: check-skips.sh LOG
#
# Fails if Criterion's verbose output in LOG has a skip that allowed-skips.txt does not list with
# the same reason.
set -euo pipefail

list=$(dirname "$0")/allowed-skips.txt
status=0

is_allowed() {
    local pattern

    while read -r pattern; do
        # shellcheck disable=SC2053 # It is meant as a pattern.
        [[ $1 != $pattern ]] || return 0
    done < <(grep -v '^#' "$list")
    return 1
}

skips=$(sed -n 's/^\[SKIP\] //p' "$1")
while read -r skip; do
    if [[ $skip ]] && ! is_allowed "$skip"; then
        echo "This skip is not in $list: $skip" >&2
        status=1
    fi
done <<<"$skips"
exit "$status"
