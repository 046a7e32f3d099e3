cmake_minimum_required(VERSION 3.26)
project(symport VERSION 0.1.0 LANGUAGES NONE)

option(SYMPORT_PYTHON "Build the Python package" ON)
option(SYMPORT_TESTS "Build the C++ tests" OFF)
option(SYMPORT_WERROR "Treat compiler warnings as errors" OFF)
set(SYMPORT_TORCH_PACKAGES "" CACHE STRING
    "The folder of each PyTorch to build a thin library for; by default, the installed one")

include(cmake/Requirements.cmake)
include(cmake/Settings.cmake)
include(cmake/Onnx.cmake)
include(cmake/Libraries.cmake)
include(cmake/Package.cmake)

if(SYMPORT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/native)
endif()
