# shellcheck shell=bash
# Shared by the scripts beside it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${AGENT_INIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/agent-init}
export root cache

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        sudo -E "$@"
    fi
}

# find_engine WHY: sets `engine` to Docker or Podman, whichever answers, and `facts` to its answer.
find_engine() {
    local installed=''
    for engine in ${CONTAINER_ENGINE:-docker podman}; do
        command -v "$engine" >/dev/null || continue
        # shellcheck disable=SC2034
        facts=$("$engine" info 2>/dev/null) && return
        installed=$engine
    done
    [ -z "$installed" ] || die "$1, and \`$installed info\` fails: start it, or use sudo"
    die "$1: install Docker or Podman"
}

# The mirror that this machine's apt uses for a suite; nothing if it has none.
mirror_for() {
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' 2>/dev/null |
        awk -v suite="$1" '$1 == suite && !found++ { print $2 }'
}

debian_mirror() {
    local mirror=${DEBIAN_MIRROR:-$(mirror_for bookworm)}
    [ -n "$mirror" ] || mirror=$(mirror_for trixie)
    [ -n "$mirror" ] || die "apt knows no Debian mirror; set DEBIAN_MIRROR to the URL of one"
    echo "$mirror"
}

security_mirror() {
    local mirror=${DEBIAN_SECURITY_MIRROR:-$(mirror_for bookworm-security)}
    [ -n "$mirror" ] || mirror=$(mirror_for trixie-security)
    [ -n "$mirror" ] ||
        die "apt knows no mirror of Debian's security suite; set DEBIAN_SECURITY_MIRROR to the URL of one"
    echo "$mirror"
}

# private_apt DIR ARGS...: apt-get on DIR/sources.list, with all of its state in DIR.
private_apt() {
    local state=$1
    shift
    mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$state/empty"
    apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/empty" \
        -o Dir::State::Lists="$state/lists" -o Dir::Cache="$state/cache" \
        -o Dir::State::Status=/dev/null -o Debug::NoLocking=1 -o Acquire::Languages=none \
        -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" \
        ${APT_ARCH:+-o "APT::Architecture=$APT_ARCH" -o "APT::Architectures=$APT_ARCH"} "$@"
}

# apt_sources DIR SUITE TYPE...: points a private apt at a suite and its security updates.
apt_sources() {
    local state=$1 suite=$2 mirror security type
    local options="[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg${APT_ARCH:+ arch=$APT_ARCH}]"
    shift 2
    mirror=$(debian_mirror) && security=$(security_mirror) || return
    mkdir -p "$state"
    for type; do
        echo "$type $options $mirror $suite main"
        echo "$type $options $security $suite-security main"
    done >"$state/sources.list"
    private_apt "$state" update --error-on=any
}

install_packages() {
    local package missing=()
    for package; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "installing Debian packages: ${missing[*]}"
    as_root apt-get -qq update
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null
}

install_build_packages() {
    install_packages make gcc libc6-dev linux-libc-dev libseccomp-dev protobuf-c-compiler \
        dpkg-dev perl python3 bzip2 xz-utils debian-archive-keyring ca-certificates
}

# python_env NAME REQUIREMENT...: makes a virtual environment in the cache and prints its path.
python_env() {
    local env=$cache/python/$1
    shift
    if [ "$(cat "$env/requirements" 2>/dev/null)" != "$*" ]; then
        say "installing Python packages into $env: $*"
        rm -rf "$env"
        /usr/bin/python3 -m venv "$env" >&2 && "$env/bin/pip" install -q "$@" >&2 || return
        echo "$*" >"$env/requirements"
    fi
    echo "$env"
}

# unpack_packages NAME ARCH PACKAGE...: unpacks Debian 12's packages and all that they depend on
# into the cache, and prints the folder. None of their scripts runs, and it needs no root.
unpack_packages() (
    folder=$cache/packages/$1-$2 arch=$2 state=$cache/packages/$1-$2.apt
    shift 2
    mkdir -p "$cache/packages"
    exec 9>"$folder.lock"
    flock 9
    if [ "$(cat "$folder/packages" 2>/dev/null)" != "$*" ]; then
        say "unpacking into $folder: $*"
        rm -rf "$folder"
        APT_ARCH=$arch apt_sources "$state" bookworm deb >&2 || return
        APT_ARCH=$arch private_apt "$state" install -y --download-only --no-install-recommends \
            "$@" >&2 || return
        mkdir -p "$folder"/usr/{bin,sbin,lib,lib64}
        ln -s usr/bin usr/sbin usr/lib usr/lib64 "$folder"
        for file in "$state"/cache/archives/*.deb; do
            dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C "$folder" || return
        done
        rm -rf "$state"
        echo "$*" >"$folder/packages"
    fi
    echo "$folder"
)
