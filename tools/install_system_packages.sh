#!/bin/sh
# Installs what pip cannot, with the system's package manager. Arguments: pocl, venv, oclgrind.
set -eu

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

echo "Installing system packages for: $*" >&2
if command -v apt-get >/dev/null; then
    packages=$(echo "$*" | sed 's/pocl/pocl-opencl-icd/; s/venv/python3-venv/')
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $packages
elif command -v dnf >/dev/null; then
    as_root dnf install -y $(echo "$*" | sed 's/venv/python3-pip/')
elif command -v pacman >/dev/null; then
    as_root pacman -S --needed --noconfirm $(echo "$*" | sed 's/venv/python-pip/')
else
    echo "No apt-get, dnf or pacman was found. Please install them yourself." >&2
    exit 1
fi
