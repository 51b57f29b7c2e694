#!/usr/bin/env bash
# A private engine in the folder $1. It prints its own folder when it is up, and again after each line of input:
# "restart", or the seconds for which to hang. It ends with the input.
set -euo pipefail
. "$(dirname "$0")/../scripts/common.sh"
. "$ROOT/scripts/private-engine.sh"

root_on_debian || die "A private engine needs root on Debian."
engine_parent=$1
trap remove_engine EXIT
start_engine >&2
echo "$engine_dir"
while read -r order; do
    if [ "$order" = restart ]; then
        kill "$engine_pid"
        wait "$engine_pid" || true
        start_daemon
    else
        kill -STOP "$engine_pid"
        sleep "$order"
        kill -CONT "$engine_pid"
    fi
    echo "$engine_dir"
done
