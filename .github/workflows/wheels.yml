name: Wheels

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheels:
    # The wheels need a glibc as new as the builder's, so this is the oldest with g++ 12.
    runs-on: ubuntu-22.04
    env:
      CXX: g++-12
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last one runs the build.
          python-version: |
            3.15
            3.14
            3.13
            3.12
            3.11
      - run: make wheel PYTHONS="python3.11 python3.12 python3.13 python3.14 python3.15"
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/
