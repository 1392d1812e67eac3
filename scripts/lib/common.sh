# shellcheck shell=bash
# Shared by the scripts: strict mode, the checkout as working directory, and the caches.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."

export GPUYARD_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/gpuyard
export GPUYARD_TOOLS=$GPUYARD_CACHE/tools

say() { printf '== %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 2
}

have() { command -v "$1" >/dev/null; }

# configure PRESET
# Every preset gets the same warnings, so that build/main and build/test share ccache's objects.
# They are errors only under GPUYARD_WERROR=ON, as in CI: a newer compiler must not stop a user.
configure() {
  cmake --preset "$1" -DGPUYARD_WERROR="${GPUYARD_WERROR:-OFF}" --log-level=WARNING >/dev/null
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  configure "$preset"
  cmake --build "build/${preset/#quick/main}" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${@:-all}" >&2
}

# run_tests PRESET [CTEST_OPTION...]
run_tests() {
  local preset=$1
  shift
  # Property tests are seeded, so that a failure can be repeated.
  RC_PARAMS=${RC_PARAMS:-seed=20260101} ctest --test-dir "build/$preset" --parallel "$(nproc)" \
    --output-on-failure --no-tests=error "$@"
  # CTest lists the skipped tests without their reasons.
  grep -h -A1 ': Skipped$' "build/$preset/Testing/Temporary/LastTest.log" |
    sed -n 's/^needs /skipped, because it needs /p' | sort | uniq -c || true
}
