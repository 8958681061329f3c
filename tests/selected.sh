#!/bin/bash
# Usage: selected.sh [--except] LIST COMMAND...
#
# Runs a Criterion program, or a COMMAND that runs one, on the tests that LIST names: one a line, as
# suite/name with * for any text. A line that names no test is an error, so that a renamed test
# does not drop out unnoticed. CRITERION_TEST_PATTERN takes the list's place if it is set.
# With --except, it runs all the other tests.
set -euo pipefail

operator=@
if [[ $1 == --except ]]; then
    operator='!'
    shift
fi
list=$1
shift
[[ -z ${CRITERION_TEST_PATTERN-} ]] || exec "$@"

log=$(mktemp)
trap 'rm -f "$log"' EXIT
mapfile -t patterns < <(grep -v '^#' "$list")

CRITERION_TEST_PATTERN="$operator($(IFS='|' && echo "${patterns[*]}"))" CRITERION_VERBOSITY_LEVEL=1 \
    "$@" 2>&1 | sed -u '/: Test is disabled$/d' | tee "$log"

[[ $operator == @ ]] || exit 0
for pattern in "${patterns[@]}"; do
    name=${pattern/\//::}
    if ! grep -aq "^\[RUN \] ${name//\*/.*}$" "$log"; then
        echo "$list: no test matches $pattern" >&2
        exit 1
    fi
done
