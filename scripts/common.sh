# Locations and helpers that the workbench scripts share. Sourced, not run.
# shellcheck shell=bash disable=SC2034

CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${ROCM_IMAGES_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rocm-images}
WORKBENCH=${WORKBENCH:-$CACHE/workbench}
TOOLS=$CACHE/tools
VENV=$CHECKOUT/.venv
# A socket path holds about 100 bytes, so sockets cannot live under an arbitrary cache folder.
RUNTIME=/run/rocm-images-$(printf %s "$WORKBENCH" | sha256sum | cut -c1-8)

say() { printf 'workbench: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 3
}

root_on_debian() { [ "$(id -u)" = 0 ] && grep -qx 'ID=debian' /etc/os-release 2>/dev/null; }

# Process ids are reused, so a pid file also records when its process started.
start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }

running() {
    local pid started
    [ -f "$WORKBENCH/$1.pid" ] || return 1
    read -r pid started <"$WORKBENCH/$1.pid"
    [ -n "$started" ] && [ "$(start_time "$pid")" = "$started" ]
}

# start_service NAME COMMAND...: in a session of its own, so that Ctrl-C on make spares it.
start_service() {
    local name=$1
    shift
    setsid "$@" </dev/null >"$WORKBENCH/$name.log" 2>&1 9>&- &
    echo "$! $(start_time $!)" >"$WORKBENCH/$name.pid"
}

# await_service NAME PROBE...
await_service() {
    local name=$1
    shift
    for _ in $(seq 600); do
        "$@" >/dev/null 2>&1 && return
        running "$name" || break
        sleep 0.1
    done
    tail -n 20 "$WORKBENCH/$name.log" >&2
    die "the $name did not start; its log is $WORKBENCH/$name.log"
}

stop_service() {
    local pid
    if running "$1"; then
        read -r pid _ <"$WORKBENCH/$1.pid"
        kill "$pid"
        for _ in $(seq 600); do
            running "$1" || break
            sleep 0.1
        done
        running "$1" && die "the $1 (process $pid) did not stop within a minute"
        say "stopped the $1"
    fi
    rm -f "$WORKBENCH/$1.pid"
}
