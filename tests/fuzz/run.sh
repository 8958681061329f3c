#!/bin/bash
# Usage: run.sh FUZZER CORPUS [LIBFUZZER_OPTION...]
# Runs a fuzzer from its seeds. New inputs collect in the directory CORPUS, or with - are dropped.
# With -, the same seeds also lead to the same inputs each time.
set -euo pipefail

fuzzer=$(realpath "$1")
name=$(basename "$fuzzer")
here=$(dirname "$(realpath "$0")")
SOURCE=$(realpath "$here/../..")
export SOURCE TOOLS=$SOURCE/build/test

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
corpus=$2
[[ $corpus != - ]] || corpus=$scratch/corpus
mkdir -p "$corpus" "$scratch/seeds"

[[ ! -d $here/seeds/$name ]] || cp "$here/seeds/$name"/* "$scratch/seeds"
[[ ! -f $here/seeds/$name.sh ]] || (cd "$scratch/seeds" && bash -euo pipefail "$here/seeds/$name.sh")
if ! compgen -G "$scratch/seeds/*" >/dev/null; then
    echo "$name has no seeds in $here/seeds" >&2
    exit 1
fi

options=(-timeout=20 -artifact_prefix="$fuzzer-" -print_final_stats=1)
[[ ! -f $here/$name.dict ]] || options+=(-dict="$here/$name.dict")
# Addresses, the values that the target compares and a timer for rereading would all steer it.
launcher=()
if [[ $2 == - ]]; then
    launcher=(setarch --addr-no-randomize)
    options+=(-seed=1 -use_cmp=0 -reload=0)
fi

TMPDIR=$scratch "${launcher[@]}" "$fuzzer" "${options[@]}" "${@:3}" "$corpus" "$scratch/seeds"
