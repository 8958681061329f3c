#!/bin/bash
# An after-recording command that renders each incident as one page and uploads it with rclone:
#
#     after-recording = /usr/share/pttrace/upload-page.sh REMOTE:PATH
#
# An alert's page goes to PATH/HOST/STARTSAT-FINGERPRINT.html, where page-link.tmpl points. Any other
# goes to PATH/HOST/INCIDENT.html. A page shows a service's functions, files and peers, so keep the
# storage private. This runs as the session's owner, with that user's rclone.conf, and needs jq.
set -euo pipefail
export LC_ALL=C # So that the ranges below hold only ASCII.

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Whoever sent the alert chose these values, so each is checked before it is part of a path.
require() {
    local what=$1 value=$2 pattern=$3

    [[ $value =~ ^$pattern$ ]] || fail "$what, but is ${value@Q}; nothing was uploaded"
}

(($# == 2)) || fail "usage: after-recording = $0 REMOTE:PATH"
destination=$1 recording=$2
[[ $destination == *[:/] ]] || destination+=/

# The command runs for each recording of an incident, and one page shows them all.
[[ ${PTTRACE_INCIDENT_INDEX:?run this as after-recording} == 1 ]] || exit 0

host=$(jq -r '.labels.host // ""' "$recording/manifest.json")
host=${host:-$HOSTNAME}
require "the host label must be a host's name" "$host" '[A-Za-z0-9][A-Za-z0-9._:-]{0,252}'
name=$PTTRACE_INCIDENT

if [[ $PTTRACE_ALERT_STARTS_AT && $PTTRACE_ALERT_FINGERPRINT ]]; then
    require "the fingerprint must be hexadecimal" "$PTTRACE_ALERT_FINGERPRINT" '[0-9a-fA-F]{1,64}'
    require "startsAt must be an RFC 3339 time" "$PTTRACE_ALERT_STARTS_AT" \
        '[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})'

    # A webhook, the API and a template spell one time differently, but agree on the second in UTC.
    start=$(date --utc --date="$PTTRACE_ALERT_STARTS_AT" +%Y%m%dT%H%M%SZ)
    name=$start-$PTTRACE_ALERT_FINGERPRINT

    # An alert that arms a trigger can lead to several incidents. The first keeps the linked name.
    if [[ $(rclone lsf -- "$destination$host/$name.html" 2>/dev/null) ]]; then
        name+=-$PTTRACE_INCIDENT
    fi
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ptctl decode "$PTTRACE_INCIDENT" -o "$work/page.html"
rclone copyto -- "$work/page.html" "$destination$host/$name.html"
echo "uploaded $host/$name.html"
