# shellcheck shell=bash
# Installs Debian packages for ./dev. Some of them, such as nginx, bring a service that Debian
# would start and enable. The tests want only the programs, so neither is allowed to happen.

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo "$@"
    fi
}

is_installed() {
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

enabled_services() {
    compgen -G '/etc/systemd/system/multi-user.target.wants/*.service' | sort || true
}

# disable_services_except LINKS, where LINKS is what enabled_services printed earlier.
disable_services_except() {
    local link

    for link in $(comm -13 <(echo "$1") <(enabled_services)); do
        if command -v systemctl >/dev/null; then
            as_root systemctl disable "${link##*/}"
        else
            as_root rm "$link"
        fi
        if [[ -d /run/systemd/system ]]; then
            as_root systemctl stop "${link##*/}"
        fi
    done
}

# A subshell, so that its trap runs however the installation ends.
install_without_services() (
    policy=/usr/sbin/policy-rc.d
    own_policy=
    services=$(enabled_services)
    trap '[[ -z $own_policy ]] || as_root rm -f "$policy"; disable_services_except "$services"' EXIT

    # Packages ask this script before they start a service; 101 means "do not".
    if [[ ! -e $policy ]]; then
        own_policy=yes
        printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
        as_root chmod 755 "$policy"
    fi
    as_root apt-get -qq update

    # CI's machine is thrown away, so its disk need not be synced for each file.
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -q -y -o DPkg::Lock::Timeout=300 --no-install-recommends \
        ${CI:+-o DPkg::Options::=--force-unsafe-io} install "$@"
)

# install_packages NAME... installs those that are missing.
install_packages() {
    local name missing=()

    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so install the equivalents of these yourself: $*" >&2
        return
    fi
    for name; do
        is_installed "$name" || missing+=("$name")
    done
    if ((${#missing[@]} > 0)); then
        step "Installing ${missing[*]}"
        install_without_services "${missing[@]}"
    fi
}
