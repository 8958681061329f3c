# shellcheck shell=bash
for form in pipe,per-cpu per-cpu,lossy,chunk=301 snapshots,chunk=999 family; do
    "$TOOLS/tests/rigs/ptgen/ptgen" -o run --perf-form "$form" --limit 3K --psb-period 0 \
        --switches --interrupts 2000 "$TOOLS/tests/programs/branches" threads
    mv run/perf.data "$form"
    rm -r run
done
