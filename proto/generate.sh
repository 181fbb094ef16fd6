#!/bin/sh
# Regenerates the Python stubs from edge0.proto. With --check, only fails if they are stale.
set -eu
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Generated code needs a runtime at least as new as its generator, so these versions set the
# lowest grpcio and protobuf that the client can declare.
python3 -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet --disable-pip-version-check \
    grpcio-tools==1.62.3 mypy-protobuf==3.6.0

# The mapped import path makes the stubs import one another as part of edge0_client.
PATH="$work/tools/bin:$PATH" python -m grpc_tools.protoc --proto_path=edge0_client=proto \
    --python_out="$work" --grpc_python_out="$work" \
    --mypy_out=quiet:"$work" --mypy_grpc_out=quiet:"$work" proto/edge0.proto

for stub in "$work"/edge0_client/*; do
    committed="clients/python/edge0_client/$(basename "$stub")"
    if [ "${1:-}" != --check ]; then
        cp "$stub" "$committed"
    elif ! cmp -s "$stub" "$committed"; then
        echo "$committed is stale: run proto/generate.sh" >&2
        exit 1
    fi
done
