#!/usr/bin/env bash
# Builds the emulated Pico's MicroPython image from Debian trixie's source packages.
#
#   build-pico-image.sh [OUT]     default: ${XDG_CACHE_HOME:-~/.cache}/bitgist/pico
#
# The result is OUT/pico.uf2, with the sources in OUT/micropython; if it exists, nothing is done.
# It takes a few minutes on Debian 12 or later, and root if a compiler has to be installed.
# Elsewhere, set BITGIST_PICO_UF2 to an official RPI_PICO image instead.
set -euo pipefail
. "$(dirname "$0")/debian.sh"

out=${1:-${XDG_CACHE_HOME:-$HOME/.cache}/bitgist/pico}
mkdir -p "$out"
out=$(cd "$out" && pwd)
sources=$out/micropython
if [ -f "$out/pico.uf2" ]; then
    exit 0
elif [ -e "$sources" ] && [ ! -e "$sources/.pico-image" ]; then
    echo "error: $sources is not this script's; move it, or name another folder" >&2
    exit 1
fi

install_compilers() {
    install_packages cmake gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib
}

fetch_sources() {
    cd "$scratch"
    trixie update
    trixie source --download-only micropython
    trixie download pico-sdk-source tinyusb-source

    rm -rf "$sources"
    mkdir "$sources"
    touch "$sources/.pico-image"
    tar --extract --strip-components=1 --directory "$sources" --file micropython_*.orig.tar.xz
    for library in pico-sdk tinyusb; do
        dpkg-deb --extract "$library"-source_*.deb "$library"
        cp -a "$library/usr/src/$library/." "$sources/lib/$library"
    done
}

compile() {
    cd "$sources/ports/rp2"
    # Debian leaves out mbedtls and micropython-lib, and bitgist needs neither.
    sed -i '/mbedtls/Id' CMakeLists.txt
    for feature in SSL_MBEDTLS PY_SSL PY_CRYPTOLIB PY_HASHLIB_SHA1; do
        sed -i "/^#define MICROPY_$feature /s/(1)/(0)/" mpconfigport.h
    done
    sed -i '/^require(/d' boards/manifest.py
    touch "$sources/lib/micropython-lib/README.md"

    export GIT_CEILING_DIRECTORIES=$out # or the version would name a repository around OUT
    make --directory "$sources/mpy-cross" --jobs "$(nproc)"
    cmake -S . -B build -D MICROPY_BOARD=RPI_PICO -D PICO_NO_PICOTOOL=1
    cmake --build build --parallel "$(nproc)"
}

# A UF2 block is 512 bytes: a header, 256 bytes of flash, padding and a closing mark.
pack_uf2() {
    python3 - "$sources/ports/rp2/build/firmware.bin" >"$out/pico.uf2.partial" <<'PYTHON'
import struct, sys

flash = open(sys.argv[1], "rb").read()
offsets = range(0, len(flash), 256)
for number, offset in enumerate(offsets):
    header = struct.pack("<6I", 0x2000, 0x10000000 + offset, 256, number, len(offsets), 0xE48BFF56)
    page = flash[offset : offset + 256].ljust(476, b"\0")
    sys.stdout.buffer.write(b"UF2\nWQ]\x9e" + header + page + b"0o\xb1\n")
PYTHON
    mv "$out/pico.uf2.partial" "$out/pico.uf2"
}

scratch=$(mktemp -d)
log=$out/build.log
exec 3>&2 >"$log" 2>&1
trap '[ -f "$out/pico.uf2" ] || tail -n 30 "$log" >&3; rm -rf "$scratch"' EXIT
for step in install_compilers fetch_sources compile pack_uf2; do
    echo "${step//_/ } (log: $log)" >&3
    "$step"
done
