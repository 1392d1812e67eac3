#!/usr/bin/env bash
# usage: tests/python/engines/install.sh DIRECTORY
# Makes a Python environment that sees the engines and the real NIXL, as a serving image does, and
# then switches it to gpuyard by the first commands of docs/transfer-from-nixl.md.
environment=$(realpath -m "$1")
cd "$(dirname "$0")/../../.." || exit
set -euo pipefail

"$GPUYARD_TOOLS/engines/bin/python" -m venv --clear "$environment"
packages=$(echo "$environment"/lib/*/site-packages)
echo "$GPUYARD_TOOLS"/engines/lib/*/site-packages >"$packages/engines.pth"
export PATH=$environment/bin:$PATH PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH
grep '^nixl' scripts/deps/nixl.txt | xargs pip install --no-deps
awk '/^```/ { if (inside) exit; inside = 1; next } inside' docs/transfer-from-nixl.md | bash -eux
