# Paths, messages and locks for every script. Source this file before the others in lib/.
# shellcheck shell=bash

ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/maraging-loop
# shellcheck disable=SC2034 # read by the files that source this one
readonly ROOT CACHE

# Messages go to stderr: stdout belongs to the program's --json and MCP output.
say() {
    printf '%s\n' "$*" >&2
}

# Exit codes follow the program's: 3 for the environment, 2 for wrong usage.
die() {
    say "error: $*"
    exit 3
}

die_of_usage() {
    say "error: $*"
    exit 2
}

have() {
    command -v "$1" >/dev/null 2>&1
}

# version_at_least HAVE WANT
version_at_least() {
    [[ $(printf '%s\n' "$1" "$2" | sort -V | head -n 1) == "$2" ]]
}

# with_lock NAME COMMAND...: run COMMAND in a subshell while no other script holds NAME.
# COMMAND must look again at what is missing, since the last holder may have done the work.
with_lock() (
    mkdir -p "$CACHE/locks" || die "cannot write to $CACHE. Set XDG_CACHE_HOME to a writable folder."
    exec 9>"$CACHE/locks/$1"
    if have flock && ! flock --nonblock 9; then
        say "Waiting for another script that is preparing $1."
        flock 9
    fi
    "${@:2}" 9>&-
)
