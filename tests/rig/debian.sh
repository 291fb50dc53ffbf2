# Sourced by the scripts that build MicroPython from Debian trixie's source packages.

debian_mirror() {
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

install_packages() {
    local packages=(build-essential python3 xz-utils debian-archive-keyring "$@")
    if ! dpkg -s "${packages[@]}" >/dev/null || [ -z "$(debian_mirror)" ]; then
        apt-get update || echo "some package lists are stale; trying with those"
        DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
            -o DPkg::Lock::Timeout=300 "${packages[@]}"
    fi
}

# apt-get for trixie. It keeps lists of its own in this folder, so that the system's stay untouched.
trixie() {
    local origin="[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror)"
    mkdir -p none lists/partial cache/archives/partial
    printf '%s %s trixie main\n' deb "$origin" deb-src "$origin" >trixie.list
    apt-get -o "Dir::Etc::SourceList=$PWD/trixie.list" -o "Dir::Etc::SourceParts=$PWD/none" \
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" "$@"
}
