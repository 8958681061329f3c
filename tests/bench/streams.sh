#!/bin/bash
# Usage: streams.sh PTGEN DIRECTORY
# Makes the PT streams that the decoding benchmark reads, unless they are there.
set -euo pipefail
ptgen=$1
source=$(realpath "$(dirname "$0")/../demo/server.c")
mkdir -p "$2"
cd "$2"

# stream NAME BYTES [OPTION...] COMMAND...
stream() {
    [[ ! -d $1 ]] || return 0
    rm -rf partial
    "$ptgen" -o partial --perf-data --limit "$2" "${@:3}" >/dev/null
    rm partial/*.truth
    mv partial "$1"
}

query='range(100000) | [range(200) | {id: ., name: "user \(.)", team: (. % 7)}]
    | tojson | fromjson | group_by(.team) | map(max_by(.name).id) | add'
stream jq 4M jq -n "$query"
stream jq-large 40M jq -n "$query"

# The others have cycle timing and compressed returns. These have what the daemon asks for by default.
as_recorded=(--awkward --timing=mtc --noretcomp)
stream jq-awkward 4M "${as_recorded[@]}" jq -n "$query"
libjq=$(jq -r 'first(.mappings[] | select(.path | contains("libjq"))) | "\(.start)-\(.end)"' \
    jq-awkward/recording/manifest.json)
stream jq-filtered 4M "${as_recorded[@]}" --filter="$libjq" jq -n "$query"

# shellcheck disable=SC2016 # They are Perl's variables.
stream perl 4M perl -e '
    for my $round (1 .. 100000) {
        my %count;
        $count{lc $_}++ for map { /(\w+)/g } map { "Word$_ and word" . $_ % 13 } 1 .. 200;
        print join(",", sort { $count{$b} <=> $count{$a} || $a cmp $b } keys %count), "\n";
    }'

gcc -D_GNU_SOURCE -I"${source%/tests/*}" -E -P "$source" -o server.i
stream cc1 4M "$(gcc -print-prog-name=cc1)" -quiet -fpreprocessed -O2 server.i -o /dev/null
