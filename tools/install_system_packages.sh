#!/bin/sh
# Installs what pip cannot, with the system's package manager.
# Arguments: venv, pocl, screen (a virtual one, and what OpenCV's windows need), rusticl, footage,
# cascades; and those whose packages have the same name: oclgrind, clang, darknet, wine, chromium.
set -eu

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

packages() {
    manager=$1
    shift
    for need in "$@"; do
        case "$manager $need" in
            "apt venv") echo python3-venv ;;
            "apt pocl") echo pocl-opencl-icd ;;
            "apt screen") echo xvfb xdotool openbox libgl1 libglib2.0-0 libsm6 libxext6 ;;
            "apt rusticl") echo mesa-opencl-icd ;;
            "dnf rusticl") echo mesa-libOpenCL ;;
            "pacman rusticl") echo opencl-mesa ;;
            "apt footage") echo opencv-doc ;;
            "apt cascades") echo opencv-data ;;
            "dnf cascades") echo opencv-data ;;
            "pacman cascades") echo opencv ;;
            "dnf venv") echo python3-pip ;;
            "dnf screen") echo xorg-x11-server-Xvfb xdotool mesa-libGL glib2 libSM ;;
            "pacman venv") echo python-pip ;;
            "pacman screen") echo xorg-server-xvfb xdotool openbox libglvnd glib2 libsm ;;
            *) echo "$need" ;;
        esac
    done
}

echo "Installing system packages for: $*" >&2
if command -v apt-get >/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(packages apt "$@")
elif command -v dnf >/dev/null; then
    as_root dnf install -y $(packages dnf "$@")
elif command -v pacman >/dev/null; then
    as_root pacman -S --needed --noconfirm $(packages pacman "$@")
else
    echo "No apt-get, dnf or pacman was found. Please install them yourself." >&2
    exit 1
fi
