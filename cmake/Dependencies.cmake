foreach(package fmt Protobuf ONNX)
  find_package(${package} CONFIG)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "symport needs the C++ library ${package}. Create the environment of "
                        "environment.yml, and build in it or name it in CMAKE_PREFIX_PATH.")
  endif()
endforeach()
add_library(symport_onnx INTERFACE)
target_link_libraries(symport_onnx INTERFACE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

if(SYMPORT_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/Torch.cmake)
