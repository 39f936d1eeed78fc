# Debian and Ubuntu packages: note what is missing with `want`, then call `install_wanted`.
# shellcheck shell=bash

WANTED=()

# want PACKAGE...
want() {
    WANTED+=("$@")
}

# want_command COMMAND [PACKAGE]: the package defaults to the command's name.
want_command() {
    have "$1" || want "${2:-$1}"
}

# want_file PATH PACKAGE
want_file() {
    [[ -e $1 ]] || want "$2"
}

install_wanted() {
    ((${#WANTED[@]})) || return 0
    with_lock apt apt_install "${WANTED[@]}" || exit
    WANTED=()
    hash -r
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Lists are refreshed only when a package is about to be fetched.
apt_refresh() {
    have apt-get || die "this system has no apt. Install what Debian calls: $*. Then run this again."
    ((EUID == 0)) || have sudo || die "sudo is missing. As root, run: apt-get install $*"
    say "Missing: $*. Refreshing apt's package lists."
    # One broken third-party source fails the update, yet the packages may still be there.
    as_root apt-get update -qq >&2 </dev/null || say "warning: apt-get update failed; using the old lists."
}

apt_install() {
    local options=(--no-install-recommends --no-remove -o DPkg::Lock::Timeout=600) plan
    apt_refresh "$@"
    plan=$(LC_ALL=C apt-get install --print-uris -y "${options[@]}" "$@" 2>&1) ||
        die "apt cannot install $*. Install them by hand, then run this again. It said:"$'\n'"$plan"
    say "Installing with apt: $*"
    grep -E '^(Need to get|After this operation)' <<<"$plan" >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${options[@]}" "$@" >&2 </dev/null ||
        die "apt could not install $*. Fix what it reports above, then run this again."
}

# unpack_packages PACKAGE...: put each package's files in $CACHE/unpacked/PACKAGE.
# No maintainer script runs, so nothing edits the boot loader's menu or starts a service.
unpack_packages() {
    with_lock apt unpack_missing "$@" || exit
}

unpack_missing() {
    local package stage missing=()
    for package; do
        [[ -d $CACHE/unpacked/$package ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    apt_refresh "${missing[@]}"
    for package in "${missing[@]}"; do
        stage=$CACHE/unpacked/$package.part
        rm -rf "$stage"
        mkdir -p "$stage"
        say "Unpacking $package ($(package_kilobytes "$package") kB) into $CACHE/unpacked."
        {
            (cd "$stage" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package") &&
                dpkg-deb --extract "$stage"/*.deb "$stage/files" &&
                mv "$stage/files" "$CACHE/unpacked/$package"
        } >&2 || die "cannot get the package $package. Check apt's sources, then run this again."
        rm -rf "$stage"
    done
}

package_kilobytes() {
    apt-cache show --no-all-versions "$1" 2>/dev/null | awk '$1 == "Size:" { print int($2 / 1000) }'
}
