# Defines symport_aten, for the PyTorch of the Python that the package is built for. symport uses
# PyTorch's internals, so no other one would do.
if(SYMPORT_PYTHON)
  # Without these variables, which are how pip hides the installed packages from a build.
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE ${Python_EXECUTABLE}
            -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE SYMPORT_TORCH_PACKAGE OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT SYMPORT_TORCH_PACKAGE)
    message(FATAL_ERROR "symport is built against the PyTorch that it will run with, and "
                        "${Python_EXECUTABLE} has none. Install torch first. If it is installed, "
                        "build with --no-build-isolation.")
  endif()
endif()

add_library(symport_aten INTERFACE)
if(EXISTS ${SYMPORT_TORCH_PACKAGE}/include/ATen/ATen.h)
  # A wheel. Its own CMake files would ask for a CUDA toolkit, which nothing here needs.
  set(TORCH_INSTALL_PREFIX ${SYMPORT_TORCH_PACKAGE})
  target_link_libraries(symport_aten INTERFACE ${TORCH_INSTALL_PREFIX}/lib/libtorch_cpu.so
                        ${TORCH_INSTALL_PREFIX}/lib/libc10.so)
  set(TORCH_PYTHON_LIBRARY ${TORCH_INSTALL_PREFIX}/lib/libtorch_python.so)
  # These must come before any other PyTorch's. Its pybind11 lets the two extensions share types.
  # Its fmt and protobuf are left out, as they are not the ones that we link.
  set(headers ${PROJECT_BINARY_DIR}/torch_headers)
  file(MAKE_DIRECTORY ${headers})
  foreach(folder ATen c10 caffe2 pybind11 torch)
    file(CREATE_LINK ${TORCH_INSTALL_PREFIX}/include/${folder} ${headers}/${folder} SYMBOLIC)
  endforeach()
  include_directories(BEFORE SYSTEM ${headers} ${headers}/torch/csrc/api/include)
  add_library(pybind11::headers INTERFACE IMPORTED)
else()
  if(SYMPORT_PYTHON)
    find_package(pybind11 CONFIG REQUIRED)
  endif()
  find_package(Torch REQUIRED)
  target_link_libraries(symport_aten INTERFACE torch_cpu c10)
  target_include_directories(symport_aten SYSTEM INTERFACE ${TORCH_INCLUDE_DIRS})
endif()

file(STRINGS ${TORCH_INSTALL_PREFIX}/share/cmake/Torch/TorchConfigVersion.cmake version
     REGEX "^set\\(PACKAGE_VERSION \"" LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" SYMPORT_TORCH_VERSION "${version}")
