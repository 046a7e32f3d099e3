# Kernels as extension packages ship them. The operators are a library without Python, so that a C++
# program can load them. pytest finds all of this beside the build tree's package.
get_filename_component(destination ${SYMPORT_PACKAGE_DIR} DIRECTORY)

add_library(native_operators SHARED kernels.cpp)
target_link_libraries(native_operators PRIVATE symport_aten fmt::fmt)
symport_precompile(native_operators aten <ATen/ATen.h>)
set_target_properties(native_operators PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${destination})

add_library(simulated_cuda MODULE simulated_cuda.cpp)
target_link_libraries(simulated_cuda PRIVATE symport_aten fmt::fmt)
symport_precompile(simulated_cuda aten <ATen/ATen.h>)
set_target_properties(simulated_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${destination})

find_package(onnxruntime CONFIG REQUIRED)
add_executable(run_model ${PROJECT_SOURCE_DIR}/examples/cpp/run_model.cpp)
target_include_directories(run_model SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(run_model PRIVATE onnxruntime::onnxruntime ${CMAKE_DL_LIBS})
set_target_properties(run_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${destination})

if(SYMPORT_PYTHON)
  Python_add_library(native_kernels MODULE WITH_SOABI module.cpp)
  target_link_libraries(native_kernels PRIVATE native_operators symport_aten fmt::fmt
                        pybind11::headers ${TORCH_PYTHON_LIBRARY})
  target_compile_options(native_kernels PRIVATE -fvisibility=hidden)
  target_precompile_headers(native_kernels REUSE_FROM _C)
  # The precompiled header is valid only under the same definitions.
  set_target_properties(native_kernels PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${destination}
                        DEFINE_SYMBOL _C_EXPORTS)
  add_dependencies(native_kernels run_model)
endif()
