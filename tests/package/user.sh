#!/bin/bash
# A user's first steps with an installed pttrace: attach, snapshot and report, with two engines.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# record ENGINE [CC_FLAG...]
record() {
    local session recording

    cc -O1 -g "$(dirname "$0")/busy.c" "${@:2}" -o "$scratch/busy"
    coproc busy { exec "$scratch/busy"; }
    local pid=$! input=${busy[1]} output=${busy[0]}
    read -r <&"$output"

    session=$(ptctl attach "$pid" --engine "$1")
    echo >&"$input"
    read -r <&"$output"
    recording=$(ptctl snapshot "$session")
    ptctl report "$recording" | tee "$scratch/report"
    grep -qw crunch "$scratch/report"

    ptctl stop "$session"
    exec {input}>&-
    wait "$pid"
}

record sample
for package in pttrail pttrail-gcc; do
    read -ra flags < <(pkg-config --cflags --libs "$package")
    record trail "${flags[@]}"
done
