# shellcheck shell=bash
# Reaches any release of Debian through the mirrors that this host's apt uses, and in the same way.

# debian_sources RELEASE prints a sources.list for a code name such as bookworm: the release itself
# and then, if this host follows its own, the updates. It takes the lists of `apt-get update`.
debian_sources() {
    local sources

    # shellcheck disable=SC2016 # apt expands these.
    sources=$(apt-get indextargets --format '$(CODENAME) $(REPO_URI)' 'Origin: Debian' \
        'Identifier: Packages' | LC_ALL=C sort -u |
        sed -nE "s/^[a-z]+(|-security|-updates) (.*)/deb \2 $1\1 main/p")
    if [[ $sources != *" $1 main"* ]]; then
        echo "apt knows no mirror of Debian here. Does 'apt-get update' fetch one?" >&2
        return 1
    fi
    echo "$sources"
}

# set_up_private_apt RELEASE DIRECTORY prepares `apt-get -c DIRECTORY/apt.conf`, which then knows
# only that release, finds nothing installed, needs no root, and keeps all it fetches in DIRECTORY.
set_up_private_apt() {
    local directory

    mkdir -p "$2"/{archives/partial,lists/partial,sources}
    directory=$(realpath "$2")
    debian_sources "$1" >"$directory/sources/debian.list"
    cat >"$directory/apt.conf" <<END
Dir::Cache "$directory";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "$directory/sources";
Dir::State::Lists "$directory/lists";
Dir::State::status "/dev/null";
Debug::NoLocking "true";
APT::Sandbox::User "$(id -un)";
#clear APT::Update;
END
    apt-get -qq -c "$directory/apt.conf" --error-on=any update
}
