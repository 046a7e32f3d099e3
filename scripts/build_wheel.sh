#!/bin/sh
# Builds a wheel for the PyTorch of the given Python, with libonnx, protobuf and fmt inside it.
#
#   scripts/build_wheel.sh PYTHON [ARGUMENTS OF pip wheel...]
#
# The compiler and those libraries come from the environment of environment.yml, which is build/env
# unless SYMPORT_ENV names another. The wheel is written to build/dist.
set -eu
python=${1:?usage: scripts/build_wheel.sh PYTHON [ARGUMENTS OF pip wheel...]}
shift
root=$(cd "$(dirname "$0")/.." && pwd)
env=${SYMPORT_ENV:-$root/build/env}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

CC=$env/bin/cc CXX=$env/bin/c++ CMAKE_PREFIX_PATH=$env \
  "$python" -m pip wheel --no-deps --wheel-dir "$work" "$@" "$root"

# auditwheel gives the copies names of their own, so that no other package's are taken for them.
# Its manylinux tag would overlook the libstdc++ that a conda environment brings, and pip would then
# refuse the wheel on the machine that built it.
"$python" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet auditwheel patchelf
PATH=$work/tools/bin:$PATH auditwheel repair --no-update-tags --wheel-dir "$root/build/dist" \
  --exclude 'libtorch*' --exclude 'libc10*' "$work"/symport-*.whl
