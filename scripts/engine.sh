# Finds a Docker engine with buildx, or starts a private one. Sourced, not run.
# shellcheck shell=bash

ENGINE_BIN=$TOOLS/debian/usr/bin:$TOOLS/debian/usr/sbin:$TOOLS/debian/usr/libexec/docker

engine_answers() { docker info >/dev/null 2>&1 && docker buildx version >/dev/null 2>&1; }

unpack_engine() {
    [ -e "$TOOLS/engine.done" ] && return
    # Debian 12's own engine is too old for named build contexts, and forky's runc needs a newer glibc.
    unpack_debian forky docker.io docker-cli docker-buildx containerd
    unpack_debian "$(host_suite)" runc tini
    ln -sf tini-static "$TOOLS/debian/usr/bin/docker-init"
    touch "$TOOLS/engine.done"
}

# The client keeps the user's registry credentials and gains the unpacked buildx.
write_client_config() {
    mkdir -p "$WORKBENCH/docker/cli-plugins"
    ln -sf "$(find "$TOOLS/debian" -type f -name docker-buildx -perm -u+x | head -n 1)" "$WORKBENCH/docker/cli-plugins/"
    if [ -f "$HOME/.docker/config.json" ]; then
        ln -sf "$HOME/.docker/config.json" "$WORKBENCH/docker/config.json"
    fi
}

# No bridge, no firewall rules and no forwarding: the host's network stays as it is.
write_daemon_config() {
    "$VENV/bin/python" - "$WORKBENCH" "$RUNTIME" >"$WORKBENCH/daemon.json" <<'PYTHON'
import json, os, sys

workbench, runtime = sys.argv[1:]
off = ["iptables", "ip6tables", "ip-forward", "ip-masq", "userland-proxy"]
json.dump({
    "hosts": [f"unix://{runtime}/docker.sock"],
    "data-root": f"{workbench}/engine",
    "exec-root": f"{runtime}/exec",
    "pidfile": f"{runtime}/docker.pid",
    "containerd-namespace": os.path.basename(runtime),
    "containerd-plugins-namespace": os.path.basename(runtime) + "-plugins",
    "features": {"containerd-snapshotter": True},
    "builder": {"gc": {"enabled": True, "defaultReservedSpace": "40GB"}},
    "bridge": "none",
    **dict.fromkeys(off, False),
}, sys.stdout, indent=2)
PYTHON
}

ensure_engine() {
    if ! running engine && [ -z "${WORKBENCH_PRIVATE_ENGINE:-}" ] && engine_answers; then
        return
    fi
    root_on_debian || die "no Docker engine with buildx answers. Install Docker Engine 25 or later with the" \
        "buildx plugin (https://docs.docker.com/engine/install/), start it, and check that 'docker info' works."
    unpack_engine
    write_client_config
    [[ $PATH == *"$ENGINE_BIN"* ]] || PATH=$ENGINE_BIN:$PATH
    publish DOCKER_HOST "unix://$RUNTIME/docker.sock"
    publish DOCKER_CONFIG "$WORKBENCH/docker"
    publish ROCM_IMAGES_BUILD_NETWORK host
    running engine && return
    say "starting a private Docker engine"
    rm -rf "$RUNTIME" 2>/dev/null || true
    mkdir -p "$RUNTIME"
    write_daemon_config
    # By default BuildKit clips a step's log, which can hide the compiler's error.
    BUILDKIT_STEP_LOG_MAX_SIZE=-1 BUILDKIT_STEP_LOG_MAX_SPEED=-1 \
        start_service engine dockerd --config-file "$WORKBENCH/daemon.json"
    await_service engine docker info
}
