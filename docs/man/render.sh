#!/bin/bash
# Usage: render.sh PAGE.scd [PROGRAM]
#
# Prints a man page. What PROGRAM's --help says takes the place of the line "@HELP@", so that a
# command or an option is described in one place only: its table in the source.
set -euo pipefail

page=$1 program=${2-}

all_help() {
    local command commands

    commands=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p')
    [[ -n $commands ]] || "$program" --help
    for command in $commands; do
        "$program" "$command" --help
    done
}

while IFS= read -r line; do
    if [[ $line == @HELP@ ]]; then
        all_help | awk -f "$(dirname "$0")/help.awk"
    else
        printf '%s\n' "$line"
    fi
done <"$page" | scdoc
