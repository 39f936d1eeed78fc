# Fetches a Hugging Face repository as GGUF, converting it if need be. Needs download.sh and python.sh.
# shellcheck shell=bash

readonly HUB=${HF_ENDPOINT:-https://huggingface.co}
readonly GGUF_REQUIREMENT='gguf>=0.18,<1'

# hub_files OWNER/REPO QUANT: prints a line "SIZE SHA256 PATH" for each file to download.
hub_files() {
    local listing
    listing=$(curl --silent --show-error --fail --location --connect-timeout 5 --max-time 15 \
        "$HUB/api/models/$1/tree/main?recursive=true" 2>&1) ||
        die "$HUB does not offer $1 (${listing#curl: }). Check the name and the network."
    python3 "$ROOT/scripts/lib/choose_files.py" "$2" <<<"$listing"
}

# require_space FOLDER BYTES: what FOLDER already holds counts towards BYTES.
require_space() {
    local free held
    free=$(df -Pk "$1" | awk 'NR == 2 { print $4 }')
    held=$(du -sk "$1" | cut -f 1)
    (((free + held) * 1024 >= $2)) ||
        die "the model needs $(human_size "$2") in $CACHE, where $(human_size $((free * 1024))) is free." \
            "Make room, or set XDG_CACHE_HOME to a folder on a larger disk."
}

# hub_fetch OWNER/REPO[:QUANT] FOLDER: FOLDER appears only once its GGUF files are whole.
hub_fetch() {
    local repo=${1%%:*} folder=$2 stage=$2.part quant='' files total size sha256 path
    [[ -d $folder ]] && return 0
    [[ $1 == *:* ]] && quant=${1#*:}
    want_downloader
    want_command python3
    install_wanted
    files=$(hub_files "$repo" "$quant") || exit 3
    total=$(awk '{ sum += $1 } END { printf "%.0f", sum }' <<<"$files")
    mkdir -p "$stage"
    # A conversion's output lies beside its input for a moment.
    if [[ $files == *.safetensors* ]]; then require_space "$stage" $((total * 2)); else require_space "$stage" "$total"; fi
    say "Downloading $1 ($(human_size "$total")) from $HUB into $folder."
    while read -r size sha256 path; do
        ((size > 0)) || die "$repo lists $path as empty. Choose another model."
        download "$HUB/$repo/resolve/main/$path" "$stage/${path##*/}" "${sha256#-}"
    done <<<"$files"
    if [[ $files == *.safetensors* ]]; then
        convert_to_gguf "$stage" "${repo#*/}"
        mv "$stage/gguf" "$folder" && rm -rf "$stage"
    else
        mv "$stage" "$folder"
    fi
}

# convert_to_gguf FOLDER NAME: writes FOLDER/gguf.
convert_to_gguf() {
    venv_install venv-convert "about 30 MB to download" "$GGUF_REQUIREMENT"
    say "Converting $2 to GGUF."
    "$CACHE/venv-convert/bin/python" "$ROOT/scripts/convert_to_gguf.py" "$1" "$1/gguf" --name "$2" >&2 ||
        die "$2 could not be converted. The download is kept in $1; delete it if you give up on this model."
}
