# Builds libkernels.so, for ONNX Runtime's RegisterCustomOpsLibrary. This file and kernels/ are yours
# to edit. `symport kernels` writes generated/ anew each time.
cmake_minimum_required(VERSION 3.16)
project(kernels CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

file(GLOB sources CONFIGURE_DEPENDS kernels/*.cpp)
add_library(kernels SHARED generated/library.cpp ${sources})
target_include_directories(kernels PRIVATE generated)
target_compile_features(kernels PRIVATE cxx_std_17)
set_target_properties(kernels PROPERTIES CXX_VISIBILITY_PRESET hidden)
# A kernel that is missing fails here, and the library stays loaded between sessions.
target_link_options(kernels PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
