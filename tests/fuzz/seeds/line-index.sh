# shellcheck shell=bash
for version in 4 5; do
    cc -O2 "-gdwarf-$version" -o program "$SOURCE/tests/programs/inlining.c"
    objcopy --dump-section ".debug_line=lines-$version" program
done
rm program
