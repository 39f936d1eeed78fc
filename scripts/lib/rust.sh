# A Rust toolchain that is new enough, and the release build. Needs apt.sh and conda.sh.
# shellcheck shell=bash

# Some of the crates contain C.
want_host_compiler() {
    want_command cc gcc
    if have apt-get; then want_file /usr/include/stdio.h libc6-dev; fi
}

# rust_is_at_least VERSION
rust_is_at_least() {
    local version
    have cargo && version=$(cd "$ROOT" && RUSTUP_AUTO_INSTALL=0 rustc --version 2>/dev/null) &&
        version_at_least "$(cut -d ' ' -f 2 <<<"$version")" "$1"
}

# rustup_provides VERSION: selects that toolchain for this script alone, not as the user's default.
rustup_provides() {
    have rustup || return
    if ! RUSTUP_TOOLCHAIN=$1 rust_is_at_least "$1"; then
        say "Installing Rust $1 with rustup (about 130 MB to download)."
        rustup toolchain install "$1" --profile minimal --no-self-update >&2 </dev/null || return
    fi
    export RUSTUP_TOOLCHAIN=$1
    rust_is_at_least "$1"
}

ensure_rust() {
    local oldest rustup_bin=${CARGO_HOME:-$HOME/.cargo}/bin
    oldest=$(sed -n 's/^rust-version *= *"\(.*\)"/\1/p' "$ROOT/Cargo.toml")
    rust_is_at_least "$oldest" && return
    # rustup's folder may be missing from PATH, or come after the distribution's older Rust.
    [[ -x $rustup_bin/rustup ]] && PATH=$rustup_bin:$PATH
    rust_is_at_least "$oldest" && return
    if [[ ! -f $CACHE/rust/.ready ]] && rustup_provides "$oldest"; then return; fi
    conda_install rust "about 400 MB to download, 2 GB on disk" "rust>=$oldest"
    PATH=$CACHE/rust/bin:$PATH
}

ensure_rust_linters() {
    cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 && return
    have rustup || die "rustfmt or clippy is missing. Install both from where your Rust came."
    say "Installing rustfmt and clippy with rustup (about 10 MB to download)."
    rustup component add rustfmt clippy >&2 </dev/null ||
        die "rustup could not add rustfmt and clippy. Fix what it reports above, then run this again."
}

# build_program CARGO-ARGUMENT...: builds the program and prints its path, which cargo alone knows: the target folder is configurable.
build_program() {
    local messages
    if [[ ${CARGO_TARGET_DIR:-/} != /* ]]; then export CARGO_TARGET_DIR=$PWD/$CARGO_TARGET_DIR; fi
    # Built from the checkout, so that a .cargo/config.toml in the workspace has no say.
    messages=$(cd "$ROOT" && cargo "$@" --locked --message-format=json-render-diagnostics </dev/null) ||
        die "maraging-loop did not build. Fix what cargo reports above, then run this again."
    sed -n 's|.*"executable":"\([^"]*/maraging-loop\)".*|\1|p' <<<"$messages" | grep . ||
        die "cargo built no maraging-loop program. Check that $ROOT is a whole checkout."
}
