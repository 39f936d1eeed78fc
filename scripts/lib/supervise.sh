# Runs the program beside a model server of its own, and leaves neither behind.
# shellcheck shell=bash

readonly SERVER_LOG=$CACHE/server.log
# llama-server ignores SIGTERM while it encodes a picture, so SIGKILL follows after this long.
readonly GRACE_TENTHS_OF_A_SECOND=30
SERVER_PID='' PROGRAM_PID=''

# exec_tethered SIGNAL COMMAND...: COMMAND gets SIGNAL even if this script dies by SIGKILL.
exec_tethered() {
    if setpriv --pdeathsig "$1" true 2>/dev/null; then exec setpriv --pdeathsig "$@"; fi
    exec "${@:2}"
}

is_running() {
    kill -0 "$1" 2>/dev/null
}

# stop_child PID
stop_child() {
    local tenths
    [[ -n $1 ]] && kill -TERM "$1" 2>/dev/null || return 0
    for ((tenths = 0; tenths < GRACE_TENTHS_OF_A_SECOND; tenths++)); do
        is_running "$1" || return 0
        sleep 0.1
    done
    kill -KILL "$1" 2>/dev/null || true
    wait "$1" 2>/dev/null || true
}

stop_children() {
    trap '' INT TERM HUP
    stop_child "$PROGRAM_PID"
    stop_child "$SERVER_PID"
}

server_is_ready() {
    curl --silent --fail --noproxy '*' --max-time 2 --output /dev/null "http://127.0.0.1:$DEFAULT_PORT/health"
}

start_server() {
    trap stop_children EXIT
    trap 'exit 130' INT TERM HUP
    say "Starting llama-server on 127.0.0.1:$DEFAULT_PORT. Its log is $SERVER_LOG."
    # Job control gives the server its own process group, out of reach of the terminal's Ctrl-C.
    set -m
    exec_tethered KILL "$ROOT/scripts/serve" </dev/null >"$SERVER_LOG" 2>&1 &
    SERVER_PID=$!
    set +m
    until server_is_ready; do
        if ! is_running "$SERVER_PID"; then
            SERVER_PID=''
            tail -n 15 "$SERVER_LOG" >&2
            die "llama-server stopped, with the words above. If memory ran out, name a smaller" \
                "model in MARAGING_MODEL (see scripts/serve --help)."
        fi
        sleep 0.1
    done
}

# run_program COMMAND...: returns its exit code.
# It runs in the background because bash holds signals back while a foreground command runs.
run_program() {
    local status
    if (: </dev/tty) 2>/dev/null; then
        # The terminal sends Ctrl-C to the program too. A copy would count as the second press.
        trap : INT
    else
        set -m
        trap 'kill -INT "$PROGRAM_PID" 2>/dev/null || true' INT
    fi
    (trap - INT QUIT && exec_tethered TERM "$@") <&0 &
    PROGRAM_PID=$!
    set +m
    while is_running "$PROGRAM_PID"; do
        wait "$PROGRAM_PID" || true # also returns after each Ctrl-C
    done
    wait "$PROGRAM_PID" && status=0 || status=$?
    PROGRAM_PID=''
    return "$status"
}
