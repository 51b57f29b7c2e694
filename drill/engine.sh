#!/usr/bin/env bash
# A private engine that restarts at each line of input and ends with the input. It prints its folder when up.
set -euo pipefail
. "$(dirname "$0")/../scripts/common.sh"
. "$ROOT/scripts/private-engine.sh"

root_on_debian || die "A private engine needs root on Debian."
trap remove_engine EXIT
start_engine >&2
echo "$engine_dir"
while read -r; do
    kill "$engine_pid"
    wait "$engine_pid" || true
    start_daemon
    echo "$engine_dir"
done
