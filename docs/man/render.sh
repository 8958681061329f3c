#!/bin/bash
# Usage: render.sh PAGE.scd [PROGRAM]
#
# Prints a man page. What PROGRAM's --help says takes the place of the line "@HELP@", so that a
# command or an option is described in one place only: its table in the source. Likewise, the
# tables of keys in configuration.md take the place of "@SETTINGS@".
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

all_settings() {
    sed -En '/^\| Key /,/^$/s/^\| (`[^|]*) \|.*\| ([^|]*) \|$/\1\n\t\2.\n/p' "$(dirname "$0")/../configuration.md" |
        sed -E 's/\[([^]]*)\]\([^)]*\)/\1/g; s/_/\\_/g; s/`/*/g'
}

while IFS= read -r line; do
    if [[ $line == @HELP@ ]]; then
        all_help | awk -f "$(dirname "$0")/help.awk"
    elif [[ $line == @SETTINGS@ ]]; then
        all_settings
    else
        printf '%s\n' "$line"
    fi
done <"$page" | scdoc
