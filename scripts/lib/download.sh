# Downloads that resume, and that appear under their name only when whole. Needs apt.sh.
# shellcheck shell=bash

want_downloader() {
    want_command curl
    if have apt-get; then want_file /etc/ssl/certs/ca-certificates.crt ca-certificates; fi
}

human_size() {
    awk -v bytes="$1" 'BEGIN { if (bytes >= 1e9) printf "%.1f GB", bytes / 1e9; else printf "%.0f MB", bytes / 1e6 }'
}

sha256_of() {
    if have sha256sum; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
}

# download URL FILE [SHA256]
download() {
    local url=$1 file=$2 sha256=${3:-} meter=--silent status
    [[ -f $file ]] && return 0
    [[ -t 2 ]] && meter=--progress-bar
    mkdir -p "$(dirname "$file")"
    # A connection that stalls for a minute is dropped and retried.
    status=$(curl "$meter" --show-error --fail --location --connect-timeout 10 --retry 3 \
        --speed-limit 1000 --speed-time 60 --continue-at - --write-out '%{http_code}' \
        --output "$file.part" "$url") ||
        [[ $status == 416 ]] || # nothing is left to fetch
        die "the download of $url failed. Check the network, then run this again: it resumes."
    if [[ -n $sha256 && $(sha256_of "$file.part") != "$sha256" ]]; then
        rm -f "$file.part"
        die "$url arrived with the wrong SHA-256 and was deleted. Run this again."
    fi
    mv "$file.part" "$file"
}
