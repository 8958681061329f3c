#!/bin/bash
# The packages' life, from installation to purge. FOR THE THROW-AWAY GUEST ONLY.
set -Eeuo pipefail
trap 'echo "Failed at line $LINENO: $BASH_COMMAND"' ERR
export DEBIAN_FRONTEND=noninteractive

if ! grep -q systemd.unit=guest-tests.service /proc/cmdline; then
    echo "This changes the system. Run './dev package --check' instead." >&2
    exit 2
fi

# as USER COMMAND...
as() {
    setpriv --reuid "$1" --regid "$1" --init-groups --reset-env "${@:2}"
}

# set -e overlooks a command after "!".
fails() {
    ! "$@"
}

main_pid() {
    systemctl show --property MainPID --value "$1"
}

# A settings file that has been edited stays, as it does for an operator who just presses Enter.
install_debs() {
    apt-get -qq -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold --no-install-recommends \
        install "$@"
}

await_session() {
    local deadline=$((SECONDS + 120))

    until [[ $(as member ptctl list) == *"$1"* ]]; do
        ((SECONDS < deadline))
        sleep 1
    done
}

installation_starts_the_daemon() {
    install_debs ./*.deb
    systemctl is-enabled pttraced.socket pttraced.service
    systemctl is-active pttraced.service
    test "$(stat -c '%U:%G %a' /run/pttrace/control.sock)" = 'root:pttrace 660'
    test "$(ptctl --version)" = "ptctl $(dpkg-query --show --showformat '${Version}' pttrace)"
}

only_the_group_may_record() {
    useradd --user-group --groups pttrace member
    useradd --user-group outsider
    as member ./user.sh
    fails as outsider ptctl list
}

the_receiver_needs_a_token() {
    fails systemctl is-enabled pttrace-alerts
    test "$(systemctl is-active pttrace-alerts || true)" = inactive
    fails systemctl start pttrace-alerts
    systemctl is-failed pttrace-alerts

    install -m 600 /proc/sys/kernel/random/uuid /etc/pttrace/alerts.token
    systemctl enable --now pttrace-alerts
}

an_upgrade_restarts_both_and_keeps_sessions() {
    local daemon receiver

    systemd-run --quiet --unit sleeper --service-type exec --uid member sleep infinity
    as member ptctl attach --name survivor "$(main_pid sleeper)"
    daemon=$(main_pid pttraced) receiver=$(main_pid pttrace-alerts)

    dpkg --install pttrace*.deb
    systemctl is-active pttraced
    systemctl is-active pttrace-alerts
    (($(main_pid pttraced) != daemon && $(main_pid pttrace-alerts) != receiver))
    as member ptctl snapshot survivor
}

removal_stops_both_and_keeps_recordings() {
    dpkg --remove pttrace-alerts pttrace
    fails systemctl is-active pttraced.socket pttraced pttrace-alerts
    compgen -G '/var/lib/pttrace/*/*survivor*'
    systemctl is-active sleeper
}

a_purge_leaves_no_file() {
    dpkg --purge pttrace-alerts pttrace libpttrail-dev libpttrail1
    find /etc /run /usr /var \( -iname '*pttra*' -o -name '*ptctl*' \) -print >/tmp/left
    fails grep . /tmp/left
}

# It leaves a session by pid, one from sessions.d, and a recording, whose path is `old_recording`.
the_last_release_is_put_to_work() {
    install_debs ./last-release/*.deb
    fails test -e /usr/bin/pttrace-worker

    echo 'max-sessions-per-user = 3' >>/etc/pttrace/pttraced.conf
    printf '%s\n' 'unit = shop' 'user = member' 'engine = sample' 'label = team=shop' \
        >/etc/pttrace/sessions.d/shop.conf
    systemd-run --quiet --unit shop --service-type exec --uid member sleep infinity
    systemctl restart pttraced
    await_session team=shop

    install -m 600 /proc/sys/kernel/random/uuid /etc/pttrace/alerts.token
    systemctl enable --now pttrace-alerts

    as member ptctl attach --name veteran --engine sample --frequency 499 --label tier=web \
        "$(main_pid sleeper)"
    old_recording=$(as member ptctl snapshot veteran --reason 'before the upgrade')
}

an_upgrade_of_it_keeps_sessions_settings_and_recordings() {
    local daemon receiver recording

    daemon=$(main_pid pttraced) receiver=$(main_pid pttrace-alerts)
    install_debs ./*.deb
    test -e /usr/bin/pttrace-worker
    systemctl is-active pttraced
    systemctl is-active pttrace-alerts
    (($(main_pid pttraced) != daemon && $(main_pid pttrace-alerts) != receiver))

    await_session team=shop
    await_session tier=web
    recording=$(as member ptctl snapshot veteran)
    grep -E '"frequency": ?499' "$recording/manifest.json"
    as member ptctl report "$recording" | grep '^History'

    # The unit's watch and the two sessions leave no room under the limit that was set.
    systemd-run --quiet --unit another --service-type exec --uid member sleep infinity
    fails as member ptctl attach "$(main_pid another)" 2>/tmp/refusal
    grep 'max-sessions-per-user = 3' /tmp/refusal

    as member ptctl recordings | grep -F "$old_recording"
    as member ptctl report "$old_recording" | grep 'before the upgrade'
}

for check in installation_starts_the_daemon only_the_group_may_record the_receiver_needs_a_token \
    an_upgrade_restarts_both_and_keeps_sessions removal_stops_both_and_keeps_recordings \
    a_purge_leaves_no_file the_last_release_is_put_to_work \
    an_upgrade_of_it_keeps_sessions_settings_and_recordings; do
    printf '\n== %s\n' "${check//_/ }"
    "$check"
done
