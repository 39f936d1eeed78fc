# Finds llama-server for LLAMA_SERVER: the one on PATH, else conda-forge's. Needs conda.sh.
# shellcheck shell=bash

# The oldest build that the converter and the tool-call template are known to work with.
readonly OLDEST_LLAMA_BUILD=9222

ensure_llama_server() {
    LLAMA_SERVER=$(command -v llama-server) && return
    local spec="llama.cpp>=$OLDEST_LLAMA_BUILD"
    # Left to itself the solver may pick a CUDA build, with gigabytes of libraries.
    [[ $(uname -s) == Linux ]] && spec="llama.cpp[version='>=$OLDEST_LLAMA_BUILD',build='cpu*']"
    conda_install llama.cpp "about 200 MB to download, 1 GB on disk" "$spec"
    # shellcheck disable=SC2034 # the result
    LLAMA_SERVER=$CACHE/llama.cpp/bin/llama-server
}
