# Reads the program's arguments and settings to tell whether a model server must be started.
# shellcheck shell=bash

# needs_server ARGUMENT...: true if the command talks to a model and nothing says where one is.
needs_server() {
    local workspace=. subcommand='' has_goal=false
    while (($#)); do
        case $1 in
        -h | --help | -V | --version | --api-url | --api-url=*) return 1 ;;
        --goal) has_goal=true && shift ;;
        --goal=*) has_goal=true ;;
        -C) workspace=${2:-.} && shift ;;
        -C*) workspace=${1#-C} && workspace=${workspace#=} ;;
        --)
            (($# > 1)) && has_goal=true
            break
            ;;
        --*=*) ;;
        -*) takes_value "$1" && shift ;;
        *) subcommand=${subcommand:-$1} ;;
        esac
        shift || break
    done
    case $subcommand in
    try | report | mcp | audit | init | memory | restore | completions | man | doctor | help) return 1 ;;
    '') $has_goal || return 1 ;;
    esac
    [[ -d $workspace ]] && ! url_is_configured "$workspace"
}

# takes_value OPTION: asks PROGRAM's own help, so that no second list of options can go stale.
takes_value() {
    grep -Eq -- "^ +(-[[:alnum:]], )?$1(, --[a-z-]+)? <" <<<"$("$PROGRAM" --help 2>/dev/null)"
}

# url_is_configured WORKSPACE
url_is_configured() {
    local value="[[:space:]]*=[[:space:]]*[\"']?[^\"'#[:space:]]"
    [[ -n ${COMPLETION_API_URL:-} ]] ||
        grep -Eqs -- "^[[:space:]]*(export[[:space:]]+)?COMPLETION_API_URL$value" "$1/.env" ||
        grep -Eqs -- "^[[:space:]]*api_url$value" "$1/maraging.toml" \
            "${XDG_CONFIG_HOME:-$HOME/.config}/maraging-loop/config.toml"
}
