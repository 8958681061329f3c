# shellcheck shell=bash
# Short runs of one program's packets, each from a PSB. The target reads its code from ../pt.
"$TOOLS/tests/rigs/ptgen/ptgen" -o ../pt --psb-period 0 --interrupts 2000 --long-tnt \
    --deferred-tips --awkward --limit 24K -- "$TOOLS/tests/programs/branches" signals >/dev/null
awk '$1 == "psb" { print $5 }' ../pt/0.truth | while read -r offset; do
    dd if=../pt/0.pt of="at-$offset" bs=1 skip="$offset" count=2400 status=none
done
