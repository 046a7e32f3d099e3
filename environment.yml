# Everything needed to build, test and lint symport. The Makefile creates build/env from this file.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build and run
  - python=3.11
  - pytorch=2.13.0=cpu*
  - onnx
  - libonnx
  - onnxruntime=*=*cpu
  - onnxruntime-cpp=*=*cpu
  - fmt
  - pybind11
  - cxx-compiler
  - cmake
  - ninja
  - ccache
  - scikit-build-core
  - pip
  # Test and lint
  - gtest
  - pytest
  - hypothesis
  - clang-tools
  - ruff
  - mypy
  # Third-party models and tools that the tests and benchmarks use
  - torchvision=*=cpu*
  - transformers
  - timm
  - onnxslim
  - pytorch_geometric
  - kornia
  - psutil
