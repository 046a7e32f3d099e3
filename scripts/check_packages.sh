#!/bin/sh
# Installs symport as users do, beside the newest PyTorch on PyPI, and runs the examples there.
# `make packages` calls this.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
tools=$checkout/build/env/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export XDG_CACHE_HOME="$work/cache"

run_examples() (
  cd "$work"
  symport --version
  for example in extension_cell packed_lstm two_outputs; do
    python "$checkout/examples/$example.py"
  done
)

from_sdist() (
  cd "$checkout"
  PYTHONPATH=cmake "$tools/python" -Bc 'import backend, sys; backend.build_sdist(sys.argv[1])' "$work"
  tar -xf "$work"/symport-*.tar.gz -C "$work"
  cd "$work"/symport-*/
  # Only to be quicker.
  export SKBUILD_CMAKE_BUILD_TYPE=None CXXFLAGS="-Og -DNDEBUG"
  pip install .
)

# This wheel has the objects of `make install`, and so it knows only the PyTorch of build/env.
from_wheel_for_another_torch() (
  cd "$work"
  "$tools/pip" wheel --quiet --no-deps --no-build-isolation -C build-dir="$checkout/build/cmake" "$checkout"
  PATH=$tools:$PATH python "$checkout/scripts/repair_wheel.py" symport-*.whl repaired
  pip install --quiet --force-reinstall --no-deps repaired/symport-*manylinux*.whl
  python -c 'import symport' 2>&1 | grep build-thin >command.sh
  # Only to be quicker.
  CXXFLAGS=-O0 sh command.sh
)

"$tools/python" -m venv "$work/env"
PATH=$work/env/bin:${PATH#"$tools":}
pip install --quiet --no-compile torch ninja setuptools
from_sdist
run_examples
from_wheel_for_another_torch
run_examples
