# shellcheck shell=sh disable=SC2154
# For scripts that take files from another release or architecture of Debian. They set `suite` and
# `architecture`, and define `prepare`.

find_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        sed -n "s/^$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release) //p" | head -n 1 | grep .
}

# It keeps its lists and downloads in ./apt, and takes nothing to be installed.
apt_get() {
    apt-get -qq -o APT::Sandbox::User=root \
        -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o Dir::Etc::SourceList="$PWD/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::State="$PWD/apt" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD/apt" "$@"
}

fetch_lists() {
    if ! mirror=$(find_mirror); then
        echo "The guests come from Debian's archive, and apt has no source that names it."
        exit 1
    fi
    mkdir -p apt/lists/partial apt/archives/partial
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
        >apt/sources.list
    apt_get --error-on=any update
}

# Usage: unpack_with_dependencies PACKAGE...
# Leaves their files in ./result, and runs none of their scripts.
unpack_with_dependencies() {
    apt_get install --download-only --no-install-recommends "$@"
    for directory in bin lib sbin; do
        mkdir -p "result/usr/$directory"
        ln -s "usr/$directory" "result/$directory"
    done
    # shellcheck disable=SC2016 # the inner shell expands it
    find apt/archives -name '*.deb' -print0 | xargs -0 -n 1 sh -c 'dpkg-deb --fsys-tarfile "$0" |
        tar -xC result --keep-directory-symlink --exclude=./usr/share/doc --exclude=./usr/share/locale'
}

# Usage: cached NAME
# Prints the path of NAME in the cache. If it is absent, `prepare` runs first, in a scratch
# directory, and leaves it there as ./result.
cached() {
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/hookperf-dev
    if [ ! -d "$cache/$1" ]; then
        echo "Downloading $cache/$1 from Debian"
        mkdir -p "$cache"
        scratch=$(mktemp -d "$cache/download.XXXXXX")
        trap 'rm -rf "$scratch"' EXIT
        cd "$scratch" || exit
        fetch_lists
        prepare
        # Another checkout may have been quicker.
        mv -T result "$cache/$1" || [ -d "$cache/$1" ]
    fi >&2
    echo "$cache/$1"
}
