#!/bin/sh
# Builds the image with no Docker engine or registry, and has it answer as its own user.
# Usage, as root with Debian's buildah and debootstrap: docker/check-image.sh MODEL.gguf [FOLDER]
# A FOLDER keeps the base and the layers, so that the next check builds only what has changed.
set -eu
model=$(realpath "${1:?give a GGUF file}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
store=$(realpath --canonicalize-missing "${2:-$work}")
cd "$(dirname "$0")/.."

export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # the OCI format has no health check
buildah() { command buildah --storage-driver vfs --root "$store/root" --runroot "$store/run" "$@"; }

if ! buildah inspect --type image base > /dev/null 2>&1; then
    debootstrap --variant=minbase bookworm "$work/base"
    # pip trusts what this machine trusts, in case packages come through a mirror.
    cp /etc/ssl/certs/ca-certificates.crt "$work/base/etc/host-certificates.crt"
    base=$(buildah from scratch)
    buildah add --quiet "$base" "$work/base" /
    buildah config --env PATH=/usr/sbin:/usr/bin --env PIP_CERT=/etc/host-certificates.crt "$base"
    buildah commit --quiet --rm "$base" base
fi

buildah build --layers --pull-never --file docker/Dockerfile --build-arg BASE=base --tag edge0 .

container=$(buildah from --pull-never edge0)
install -D --mode 644 "$model" "$work/input/model.gguf"
buildah run --volume "$work/input:/input:ro" "$container" sh -euc '
    test "$(id -u)" = 10001
    if command -v gcc || command -v g++; then exit 1; fi

    export EDGE0_LISTEN=unix:/models/edge0.sock EDGE0_SERVER=unix:/models/edge0.sock
    edge0 serve --model /input/model.gguf &
    edge0 health --wait 120
    edge0 run --max-tokens 32 "Why is the sky blue?" | grep .
    kill $!
    wait $!

    # Nothing was written outside the volume, so the root can be read-only.
    test -z "$(find / -xdev -user 10001 ! -path "/models*" ! -path "/dev*" 2>/dev/null)"
'
buildah rm "$container" > /dev/null
echo "The image answered as a non-root user."
