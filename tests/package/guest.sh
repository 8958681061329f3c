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

installation_starts_the_daemon() {
    apt-get -qq -o Dpkg::Use-Pty=0 --no-install-recommends install ./*.deb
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

for check in installation_starts_the_daemon only_the_group_may_record the_receiver_needs_a_token \
    an_upgrade_restarts_both_and_keeps_sessions removal_stops_both_and_keeps_recordings \
    a_purge_leaves_no_file; do
    printf '\n== %s\n' "${check//_/ }"
    "$check"
done
