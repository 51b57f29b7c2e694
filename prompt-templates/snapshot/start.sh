#!/bin/bash
# Saves the turns that an agent would spend on looking around.
echo "User $(id -un), in $PWD, on $(. /etc/os-release 2>/dev/null; echo "${PRETTY_NAME:-Linux}")."
echo "$(nproc) cores, $(awk '/MemAvailable/ {print int($2 / 1024)}' /proc/meminfo) MB of memory free."

present= missing=
for program in python3 pip uv node npm gcc g++ make cargo go java git curl jq sqlite3 apt-get; do
    if command -v "$program" >/dev/null; then present+=" $program"; else missing+=" $program"; fi
done
echo "Installed:$present"
echo "Not installed:$missing"
for program in python3 node gcc; do
    command -v "$program" >/dev/null && timeout 3 "$program" --version 2>&1 | head -n 1
done

echo "Files here, two levels deep, with their bytes:"
timeout 5 find . -mindepth 1 -maxdepth 2 -not -path './.git/*' -not -path './proc/*' -not -path './sys/*' \
    -printf '%y %s %P\n' 2>/dev/null | head -n 50
