# A throwaway Docker engine for root on Debian, which needs no image registry. Part of scripts/with-engine.
# shellcheck shell=bash

COMPOSE_VERSION=2.33.0 # conda-forge's 5.x refuses to build images.
DEMO=$ROOT/src/gepa_terminus/demo
engine_dir=
engine_pid=

engine_answers() { docker version >/dev/null 2>&1; }

compose_is_recent() {
    [[ $(docker compose version --short 2>/dev/null) =~ ([0-9]+)\.([0-9]+) ]] &&
        ((BASH_REMATCH[1] > 2 || (BASH_REMATCH[1] == 2 && BASH_REMATCH[2] >= 20)))
}

start_engine() {
    quietly unshare --net --mount true ||
        die "A private engine needs to create namespaces, which is not allowed here." \
            "Point DOCKER_HOST at an engine, or run in a privileged container."

    # Not under TMPDIR: socket paths are limited to about 100 bytes.
    engine_dir=$(mktemp -d "${engine_parent:-/var/tmp}/gepa-engine.XXXXXX")
    unset DOCKER_CONTEXT DOCKER_TLS DOCKER_TLS_VERIFY DOCKER_CERT_PATH
    export DOCKER_HOST=unix://$engine_dir/docker.sock DOCKER_CONFIG=$engine_dir/config

    mkdir -p "$TOOLS"
    exec 9>"$TOOLS/engine.lock"
    flock 9
    get_programs
    get_compose
    get_root_filesystem
    exec 9>&-

    start_daemon
    quietly docker import --change 'CMD ["bash"]' "$root_filesystem" \
        "$(sed -n 's/^BASE_IMAGE = "\(.*\)"$/\1/p' "$DEMO/_base_image.py")"
}

get_programs() {
    local missing=() units=()
    PATH=$PATH:/usr/sbin:/sbin
    have dockerd || { missing+=(docker.io); units+=(docker.service docker.socket); }
    have containerd || { missing+=(containerd); units+=(containerd.service); }
    have debootstrap || missing+=(debootstrap)
    have ip || missing+=(iproute2)
    [ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
    have docker || apt_install docker-cli # A package of its own since Debian 13.
    # apt has also set the new daemons to start at boot.
    if [ ${#units[@]} != 0 ] && have systemctl; then quietly systemctl disable "${units[@]}" || true; fi
}

get_compose() {
    local folder=$TOOLS/compose-$COMPOSE_VERSION
    if [ ! -x "$folder/bin/docker-compose" ]; then
        compose_is_recent && return
        conda_client >/dev/null ||
            die "A private engine needs Docker Compose 2.20 or newer. Install it (Debian 13 has it as" \
                "docker-compose), or install micromamba, with which this script can fetch it."
        conda_install "$folder" "docker-compose=$COMPOSE_VERSION"
    fi
    mkdir -p "$DOCKER_CONFIG/cli-plugins"
    ln -s "$folder/bin/docker-compose" "$DOCKER_CONFIG/cli-plugins/"
}

# Builds what the demo's Dockerfile describes, from the machine's Debian mirror instead of a registry.
get_root_filesystem() {
    local suite packages mirror tree=$engine_dir/tree
    suite=$(sed -n 's/^FROM debian:\(.*\)-slim$/\1/p' "$DEMO/Dockerfile")
    packages=$(sed -n 's/^ARG PACKAGES="\(.*\)"$/\1/p' "$DEMO/Dockerfile")
    root_filesystem=$TOOLS/base-$suite-$(cksum <<<"$packages" | cut -d' ' -f1).tar
    [ ! -f "$root_filesystem" ] || return 0

    say "Building the base image with debootstrap. This takes about a minute, once."
    quietly apt-get update
    # shellcheck disable=SC2016 # apt expands $(REPO_URI).
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | awk '/^http/ && !seen++')
    # In a mount namespace, an interrupted debootstrap cannot leave /proc mounted in the tree.
    quietly unshare --mount debootstrap --variant=minbase --include="${packages// /,}" \
        "$suite" "$tree" ${mirror:+"$mirror"}
    rm -f "$tree"/var/cache/apt/archives/*.deb "$tree"/var/lib/apt/lists/*_*
    tar --create --directory "$tree" --file "$root_filesystem.partial" .
    mv "$root_filesystem.partial" "$root_filesystem"
}

# Its own session keeps Ctrl-C from the daemon while the command cleans up. Its own network leaves the
# host's alone. Its own /run folders hide other engines' sockets, so it starts its own containerd.
start_daemon() {
    echo '{}' >"$engine_dir/daemon.json"
    setsid setpriv --pdeathsig TERM unshare --net --mount --propagation slave sh -ec '
        ip link set lo up
        for folder in /run/docker /run/containerd; do mkdir -p $folder; mount -t tmpfs tmpfs $folder; done
        exec dockerd "$@"' sh \
        --host "$DOCKER_HOST" --config-file "$engine_dir/daemon.json" --pidfile "$engine_dir/pid" \
        --data-root "$engine_dir/data" --exec-root "$engine_dir/run" --iptables=false \
        </dev/null >"$engine_dir/log" 2>&1 &
    engine_pid=$!

    local deadline=$((SECONDS + 60))
    until engine_answers; do
        if ! kill -0 "$engine_pid" 2>/dev/null || ((SECONDS > deadline)); then
            die "$(tail "$engine_dir/log")" "The private engine did not start. The end of its log is above."
        fi
        sleep 0.2
    done
}

remove_engine() {
    trap '' INT QUIT TERM HUP PIPE
    set +e
    if [ -n "$engine_pid" ]; then
        # Left to itself, the daemon would wait 10 seconds for containers to stop.
        docker ps --quiet 2>/dev/null | xargs --no-run-if-empty docker kill >/dev/null 2>&1
        kill "$engine_pid" 2>/dev/null
        wait "$engine_pid"
        say "Stopped the private engine."
    fi
    [ -z "$engine_dir" ] || rm -rf --one-file-system "$engine_dir"
}
