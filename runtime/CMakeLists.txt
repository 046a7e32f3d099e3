# The ONNX Runtime custom-operator library. It needs only ONNX Runtime's headers, because the
# runtime that loads it hands over its API.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h REQUIRED
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)

# From an archive the linker takes only what is used, so a deployment needs none of the exporter.
add_library(symport_runtime_parts STATIC $<TARGET_OBJECTS:symport_kernels> $<TARGET_OBJECTS:symport_ir>)
set_target_properties(symport_runtime_parts PROPERTIES LINKER_LANGUAGE CXX)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(symport_runtime SHARED ${sources})
target_include_directories(symport_runtime PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(symport_runtime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(symport_runtime PRIVATE symport_runtime_parts symport_aten fmt::fmt)
symport_precompile(symport_runtime aten <ATen/ATen.h>)
# ONNX Runtime unloads a library with its session, but the dispatcher keeps the bundled kernels.
target_link_options(symport_runtime PRIVATE LINKER:-z,nodelete LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
symport_ship(symport_runtime)
