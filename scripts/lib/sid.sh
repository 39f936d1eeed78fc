# shellcheck shell=bash
# Debian sid in a chroot, for tests on the newest QEMU, gcc and GRUB, and on the real VirtualBox. Needs root.

SID=${MARAGING_SID:-$CACHE/sid}

# Runs a command in the chroot. Its mounts are private, and end with it.
in_sid() {
    # shellcheck disable=SC2016
    unshare --mount --pid --fork --kill-child sh -ec '
        root=$1 && shift
        mount -t proc proc "$root/proc"
        for folder in /dev /sys; do mount --rbind "$folder" "$root$folder"; done
        for folder in tmp run; do mount -t tmpfs tmpfs "$root/$folder"; done
        for folder in "$1" "$2"; do mkdir -p "$root$folder" && mount --bind -o ro "$folder" "$root$folder"; done
        shift 2 && exec chroot "$root" "$@"' sh "$SID" "$ROOT" "${CARGO_TARGET_DIR:-$ROOT}" "$@"
}

# Makes the chroot, with these packages beside the toolchain.
ensure_sid() {
    local packages=(gcc gcc-multilib make nasm xorriso mtools grub-common grub-pc-bin qemu-system-x86 ovmf gdb python3 "$@")
    ((EUID == 0)) || die "A chroot needs root. Run this with sudo."
    if [[ ! -x $SID/usr/bin/apt-get || -d $SID/debootstrap ]]; then
        want_command debootstrap
        install_wanted
        debootstrap --variant=minbase --components=main,contrib sid "$SID"
        # A proxy or a mirror is often set there.
        cp -n /etc/apt/apt.conf.d/99* "$SID/etc/apt/apt.conf.d/" 2>/dev/null || true
    fi
    if ! in_sid dpkg -s "${packages[@]}" >/dev/null 2>&1; then
        in_sid apt-get update -qq
        in_sid env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
    fi
    in_sid id tester >/dev/null 2>&1 || in_sid useradd -m tester
}

# Runs the tests that the host has built, as an ordinary user. The first argument is put before PATH.
test_in_sid() {
    local tests path=$1
    shift
    tests=$(cargo test --locked --no-run --test it 2>&1 | sed -n 's/^ *Executable .*(\(.*\))$/\1/p')
    in_sid setpriv --reuid tester --regid tester --init-groups env -i -C /tmp HOME=/home/tester USER=tester \
        "PATH=$path/usr/bin:/bin" "$(readlink -f -- "$tests")" "$@"
}
