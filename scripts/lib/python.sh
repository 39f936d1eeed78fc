# Python packages in virtual environments in the cache. Needs apt.sh.
# shellcheck shell=bash

# venv_install NAME SIZE REQUIREMENT...: make $CACHE/NAME hold the requirements.
venv_install() {
    with_lock "$1" venv_create "$@" || exit
}

venv_create() {
    local venv=$CACHE/$1 size=$2
    shift 2
    # The import fails once the system's Python has moved to another version.
    if [[ $(cat "$venv/.ready" 2>/dev/null) == "$*" ]] && "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        return 0
    fi
    python3 -c 'import ensurepip' 2>/dev/null || want python3 python3-venv
    install_wanted
    say "Installing with pip into $venv ($size): $*"
    { python3 -m venv --clear "$venv" && "$venv/bin/pip" install --quiet "$@"; } >&2 </dev/null ||
        die "pip could not install $*. Fix what it reports above, then run this again."
    echo "$*" >"$venv/.ready"
}
