#!/usr/bin/env bash
# Builds unix MicroPython 1.25 with the TLS settings of a Pico W's image, which reads no PEM.
# Debian's own build will not do, since it uses the system's mbedTLS, which does.
#
# The result is ${XDG_CACHE_HOME:-~/.cache}/bitgist/micropython-old/bin/micropython; if it exists,
# nothing is done. It needs Debian 12 or later, and root if a compiler has to be installed.
set -euo pipefail
. "$(dirname "$0")/debian.sh"

out=${XDG_CACHE_HOME:-$HOME/.cache}/bitgist/micropython-old
[ ! -x "$out/bin/micropython" ] || exit 0

fetch_sources() {
    install_packages bzip2
    cd "$scratch"
    trixie update
    trixie source --download-only micropython mbedtls
    mkdir sources
    tar --extract --strip-components=1 --directory sources --file micropython_*.orig.tar.xz
    tar --extract --strip-components=1 --directory sources/lib/mbedtls --file mbedtls_*.orig.tar.*[z2]
}

compile() {
    # Unoptimised, since it only has to shake hands.
    make --directory sources/ports/unix --jobs "$(nproc)" COPT=-O0 CWARN= \
        FROZEN_MANIFEST= MICROPY_PY_BTREE=0 MICROPY_PY_FFI=0
    install -D sources/ports/unix/build-standard/micropython "$out/bin/micropython"
}

mkdir -p "$out"
scratch=$(mktemp -d)
log=$out/build.log
exec 3>&2 >"$log" 2>&1
trap '[ -x "$out/bin/micropython" ] || tail -n 30 "$log" >&3; rm -rf "$scratch"' EXIT
for step in fetch_sources compile; do
    echo "old MicroPython: ${step//_/ } (log: $log)" >&3
    "$step"
done
