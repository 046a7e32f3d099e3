# Kernels as extension packages ship them. The operators are a library without Python, so that a C++
# program can load them. pytest finds all of this beside the build tree's package.
get_filename_component(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${SYMPORT_PACKAGE_DIR} DIRECTORY)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_compile_options(${SYMPORT_WARNINGS} -Og)
add_compile_definitions(FMT_HEADER_ONLY)
include_directories(${PROJECT_SOURCE_DIR})

add_library(native_operators SHARED kernels.cpp)
target_link_libraries(native_operators PRIVATE aten_${SYMPORT_TORCH_RELEASE})

add_library(simulated_cuda MODULE simulated_cuda.cpp)
target_link_libraries(simulated_cuda PRIVATE aten_${SYMPORT_TORCH_RELEASE})

# ONNX Runtime's wheel has its library, and only its other packages have its headers.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
symport_ask_python(package ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/installed.py onnxruntime)
file(GLOB library ${package}/capi/libonnxruntime.so.*)
if(ONNXRUNTIME_INCLUDE_DIR AND library)
  file(CREATE_LINK ${library} ${CMAKE_CURRENT_BINARY_DIR}/libonnxruntime.so.1 SYMBOLIC)
  add_executable(run_model ${PROJECT_SOURCE_DIR}/examples/cpp/run_model.cpp)
  target_include_directories(run_model SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
  target_link_libraries(run_model PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/libonnxruntime.so.1 ${CMAKE_DL_LIBS})
endif()

if(SYMPORT_PYTHON)
  add_library(native_kernels MODULE module.cpp)
  target_include_directories(native_kernels SYSTEM PRIVATE ${Python_INCLUDE_DIR})
  target_link_libraries(native_kernels PRIVATE native_operators torch_python_${SYMPORT_TORCH_RELEASE})
  target_compile_options(native_kernels PRIVATE -fvisibility=hidden)
  set_target_properties(native_kernels PROPERTIES PREFIX "")
endif()
