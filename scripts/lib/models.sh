# Turns a model's name into MODEL_FILE and MMPROJ_FILE, and chooses the default. Needs hub.sh.
# shellcheck shell=bash

readonly CATALOGUE='
Qwen3.5-4B             unsloth/Qwen3.5-4B-GGUF:Q4_K_M
Qwen3.5-9B             unsloth/Qwen3.5-9B-GGUF:Q4_K_M
Qwen3.5-35B-A3B        unsloth/Qwen3.5-35B-A3B-GGUF:UD-Q4_K_XL
Qwen3.8-27B            ggml-org/Qwen3.8-27B-GGUF:Q4_K_M
SmolLM2-135M-Instruct  HuggingFaceTB/SmolLM2-135M-Instruct
SmolLM2-360M-Instruct  HuggingFaceTB/SmolLM2-360M-Instruct
SmolLM2-1.7B-Instruct  HuggingFaceTB/SmolLM2-1.7B-Instruct
SmolLM3-3B             HuggingFaceTB/SmolLM3-3B
SmolVLM-256M-Instruct  HuggingFaceTB/SmolVLM-256M-Instruct'
readonly FALLBACK_MODEL=SmolLM2-1.7B-Instruct
# How long a default model that could not be had is left alone.
readonly RETRY_MINUTES=1440

model_names() {
    awk 'NF { printf "%s%s", comma, $1; comma = ", " }' <<<"$CATALOGUE"
}

# The machine's memory, or the container's limit if that is lower.
memory_gib() {
    local bytes limit
    bytes=$(($(getconf _PHYS_PAGES) * $(getconf PAGE_SIZE)))
    limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null) || true
    if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
    echo $((bytes >> 30))
}

# Each threshold is a little under 32, 16 and 8, as firmware and graphics keep some memory.
default_model() {
    local gib
    gib=$(memory_gib)
    if ((gib >= 30)); then
        echo Qwen3.5-35B-A3B
    elif ((gib >= 14)); then
        echo Qwen3.5-9B
    elif ((gib >= 6)); then
        echo Qwen3.5-4B
    else
        echo "$FALLBACK_MODEL"
    fi
}

# use_model NAME|OWNER/REPO[:QUANT]|FILE
use_model() {
    local source folder=$CACHE/models/${1//[\/:]/--} file
    MODEL_FILE='' MMPROJ_FILE=''
    if [[ -f $1 || $1 == *.gguf ]]; then
        use_model_file "$1"
        return
    fi
    source=$(awk -v name="$1" 'NF && $1 == name { print $2 }' <<<"$CATALOGUE")
    [[ $1 =~ ^[[:alnum:]][[:alnum:]_.-]*/[[:alnum:]][[:alnum:]_.-]*(:[[:alnum:]_.-]+)?$ ]] && source=$1
    [[ -n $source ]] ||
        die_of_usage "no model is called '$1'. Give a GGUF file, OWNER/REPO[:QUANT] or one of: $(model_names)."
    [[ -d $folder ]] || with_lock "${folder##*/}" hub_fetch "$source" "$folder" || exit
    # The glob is sorted, so a split model's first shard wins.
    for file in "$folder"/*.gguf; do
        # shellcheck disable=SC2034 # the result
        if [[ ${file##*/} == *mmproj* ]]; then MMPROJ_FILE=$file; else MODEL_FILE=${MODEL_FILE:-$file}; fi
    done
    [[ -f $MODEL_FILE ]] || die "$folder holds no model. Delete that folder, then run this again."
}

use_model_file() {
    [[ -f $1 && -r $1 ]] || die_of_usage "cannot read the model file $1. Check its path."
    [[ $(head -c 4 -- "$1" | tr -d '\0') == GGUF ]] ||
        die_of_usage "$1 is not a GGUF file. docs/models.md says how to convert a model."
    MODEL_FILE=$1
}

use_default_model() {
    local name failed status=0
    name=$(default_model)
    failed=$CACHE/models/$name.unavailable
    if [[ $name == "$FALLBACK_MODEL" ]]; then
        say "This machine has too little memory for a capable model."
    else
        if [[ -d $CACHE/models/$name || -z $(find "$failed" -mmin "-$RETRY_MINUTES" 2>/dev/null) ]]; then
            (use_model "$name") || status=$?
            if ((status == 0)); then
                use_model "$name"
                return
            fi
            # An interruption, or a download that broke off, is better resumed than replaced.
            if ((status >= 128)) || [[ -n $(find "$CACHE/models/$name.part" -type f -size +0 2>/dev/null) ]]; then
                exit "$status"
            fi
            mkdir -p "$CACHE/models" && touch "$failed"
        fi
        say "The default model, $name, could not be had. To try again now: scripts/serve --fetch --model $name"
    fi
    say "Using $FALLBACK_MODEL, which is only good for kernels that print text. See docs/models.md."
    use_model "$FALLBACK_MODEL"
}
