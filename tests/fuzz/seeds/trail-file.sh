# shellcheck shell=bash
cp "$SOURCE/tests/recordings/version-1.pttrail" kept
PTTRAIL_FILE=family "$TOOLS/tests/programs/trail-scenes" span=named threads=4 forks=exit execs=work=2
