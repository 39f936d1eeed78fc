# Programs from conda-forge, each in a folder of its own. Needs apt.sh.
# shellcheck shell=bash

readonly MICROMAMBA_RELEASE=https://github.com/mamba-org/micromamba-releases/releases/latest/download

conda_platform() {
    case $(uname -sm) in
    'Linux x86_64') echo linux-64 ;;
    'Linux aarch64') echo linux-aarch64 ;;
    'Linux ppc64le') echo linux-ppc64le ;;
    *) return 1 ;;
    esac
}

# Prints the path of a micromamba, after fetching one if need be.
micromamba_path() {
    command -v micromamba && return
    local file=$CACHE/bin/micromamba platform url sha256
    if [[ ! -f $file ]]; then
        platform=$(conda_platform) || die "conda-forge has no builds for $(uname -sm)."
        url=$MICROMAMBA_RELEASE/micromamba-$platform
        want_command curl
        if have apt-get; then want_file /etc/ssl/certs/ca-certificates.crt ca-certificates; fi
        install_wanted
        say "Downloading micromamba (about 20 MB) from $url."
        sha256=$(curl --silent --show-error --fail --location --max-time 30 "$url.sha256") ||
            die "cannot reach micromamba's releases. Put micromamba on PATH, then run this again."
        {
            curl --silent --show-error --fail --location --retry 3 --create-dirs --output "$file.part" "$url" &&
                sha256sum --check --quiet <<<"${sha256:0:64}  $file.part" && mv "$file.part" "$file"
        } >&2 || die "the download of $url failed. Check the network, then run this again."
    fi
    chmod +x "$file"
    echo "$file"
}

# conda_install NAME SIZE SPEC...: make $CACHE/NAME hold the packages SPEC.
conda_install() {
    with_lock conda conda_create "$@" || exit
}

conda_create() {
    local name=$1 size=$2 prefix=$CACHE/$1 micromamba
    shift 2
    # An environment has its path compiled in and cannot be renamed, so a stamp marks it whole.
    [[ $(cat "$prefix/.ready" 2>/dev/null) == "$*" ]] && return 0
    micromamba=$(micromamba_path) || exit
    say "Installing $name from conda-forge into $prefix ($size)."
    rm -rf "$prefix"
    "$micromamba" create --yes --quiet --root-prefix "$CACHE/mamba" --prefix "$prefix" \
        -c conda-forge --override-channels "$@" >&2 </dev/null ||
        die "conda-forge's $name could not be installed. Check the network, or put your own on PATH."
    echo "$*" >"$prefix/.ready"
}
