# Shared by the set-up scripts. It must load in macOS's bash 3.2.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
TOOLS=$ROOT/.tools

say() { printf '%s\n' "$@" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) || { say "$output" "Failed: $*"; return 1; }
}

root_on_debian() { [ "$(id -u)" = 0 ] && grep -qsx 'ID=debian' /etc/os-release; }

# apt starts the services that it installs unless policy-rc.d forbids it, so one is lent for the install.
apt_install() (
    policy=/usr/sbin/policy-rc.d
    say "Installing with apt: $*"
    quietly apt-get update || exit
    trap 'rm -f $policy; [ ! -e $policy.set-aside ] || mv $policy.set-aside $policy' EXIT
    [ ! -e $policy ] || mv -n $policy $policy.set-aside
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod +x $policy
    DEBIAN_FRONTEND=noninteractive quietly apt-get install --yes --no-install-recommends "$@"
)

conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# conda_install FOLDER PACKAGE
conda_install() {
    say "Installing from conda-forge: $2"
    rm -rf "$1"
    quietly "$(conda_client)" create --yes --prefix "$1" --override-channels --channel conda-forge "$2"
}
