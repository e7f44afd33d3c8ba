# Provides Debian 13 as the base image: pulled if possible, else bootstrapped. Sourced, not run.
# shellcheck shell=bash

BASE_IMAGE=debian:trixie-slim

bootstrap_base() {
    local mirror
    root_on_debian || die "cannot pull $BASE_IMAGE. Set ROCM_IMAGES_BASE_IMAGE to a Debian 13 image within reach."
    mirror=$(debian_mirror)
    [ -x "$TOOLS/debian/usr/bin/mmdebstrap" ] || unpack_debian "$(host_suite)" mmdebstrap
    say "$BASE_IMAGE cannot be pulled; bootstrapping Debian 13 instead"
    # shellcheck disable=SC2016  # mmdebstrap passes the new root as $1
    "$TOOLS/debian/usr/bin/mmdebstrap" --quiet --mode=root --variant=apt --format=tar \
        --aptopt='Acquire::Retries "3"' --keyring="$DEBIAN_KEYRING" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --customize-hook=': >"$1/etc/resolv.conf"; : >"$1/etc/hostname"' \
        trixie "$TOOLS/trixie.tar.part" "deb $mirror trixie main" >&2
    mv "$TOOLS/trixie.tar.part" "$TOOLS/trixie.tar"
}

ensure_base_image() {
    local name=$LOOPBACK_REGISTRY/base/debian:trixie
    if [ -n "${ROCM_IMAGES_BASE_IMAGE:-}" ] && [ "${ROCM_IMAGES_BASE_IMAGE%@*}" != "$name" ]; then
        return
    fi
    if [ ! -f "$TOOLS/trixie.tar" ]; then
        docker image inspect $BASE_IMAGE >/dev/null 2>&1 && return
        timeout 300 docker pull --quiet $BASE_IMAGE >/dev/null 2>&1 && return
        bootstrap_base
    fi
    if ! docker image inspect "$name" >/dev/null 2>&1; then
        docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
            "$TOOLS/trixie.tar" "$name" >/dev/null
    fi
    docker push --quiet "$name" >/dev/null
    publish ROCM_IMAGES_BASE_IMAGE "$name"
}
