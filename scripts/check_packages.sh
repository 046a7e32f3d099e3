#!/bin/sh
# Installs symport in both ways of docs/packages.md, each into an environment of its own on top of
# build/env, and runs the examples there. `make packages` calls this.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

enter() {
  venv=$work/$1
  "$checkout/build/env/bin/python" -m venv --system-site-packages "$venv"
  PATH=$venv/bin:$PATH
}

run_examples() (
  cd "$work"
  python -c "import symport, sys; assert symport.__file__.startswith(sys.prefix), symport.__file__"
  "$venv/bin/symport" --version
  for example in extension_cell packed_lstm two_outputs; do
    python "$checkout/examples/$example.py"
  done
)

from_git() {
  pip install --force-reinstall --no-deps "git+file://$checkout"
}

from_wheel() (
  cd "$checkout"
  rm -rf build/dist
  # The build from Git starts from nothing, so this one may use the objects of `make install`.
  export SKBUILD_BUILD_DIR="$checkout/build/cmake" PIP_NO_BUILD_ISOLATION=false
  scripts/build_wheel.sh "$venv/bin/python"
  "$venv/bin/pip" install --force-reinstall --no-deps build/dist/symport-*.whl
)

[ $# -gt 0 ] || set -- git wheel
for way; do
  enter "$way"
  "from_$way"
  run_examples
done
