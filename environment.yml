# Everything needed to build, test and lint symport. The Makefile creates build/env from this file.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build and run
  - python=3.11
  - pytorch=2.13.0=cpu*
  - onnx=1.22
  - libonnx=1.22
  - onnxruntime=1.26.*=*cpu
  - onnxruntime-cpp=*=*cpu
  - fmt
  - pybind11
  - cxx-compiler=2.0
  - cmake
  - ninja
  - ccache
  - scikit-build-core
  - pip
  # Test and lint
  - gtest
  - pytest
  - pytest-xdist
  - hypothesis
  - clang-tools=22
  - ruff=0.16
  - mypy=2.3
  # Third-party models and tools that the tests and benchmarks use
  - torchvision=*=cpu*
  - transformers=5.17
  - timm
  - onnxslim
  - pytorch_geometric
  - kornia
  - psutil
  - opt_einsum
