find_package(fmt CONFIG REQUIRED)

find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
add_library(symport_onnx INTERFACE)
target_link_libraries(symport_onnx INTERFACE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

if(SYMPORT_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
endif()

find_package(Torch REQUIRED)
add_library(symport_aten INTERFACE)
target_link_libraries(symport_aten INTERFACE torch_cpu c10)
target_include_directories(symport_aten SYSTEM INTERFACE ${TORCH_INCLUDE_DIRS})
