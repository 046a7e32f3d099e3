cmake_minimum_required(VERSION 3.26)
project(symport VERSION 0.1.0 LANGUAGES C CXX)

option(SYMPORT_PYTHON "Build the Python package" ON)
option(SYMPORT_TESTS "Build the C++ tests" OFF)
option(SYMPORT_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

# A layer sees only the headers of what it names, which keeps the heavy ones out of the rest.
symport_layer(ir FOLDERS ir USES fmt::fmt)
symport_layer(kernels FOLDERS kernels USES symport_ir PRIVATE_USES symport_aten PRECOMPILE_ATEN)
symport_layer(symbolics FOLDERS symbolics USES symport_ir)
symport_layer(passes FOLDERS passes/aten passes/onnx USES symport_kernels)
symport_layer(proto FOLDERS exporter/proto USES symport_ir PRIVATE_USES symport_onnx)
symport_layer(jit FOLDERS exporter/torch/script USES symport_kernels PRIVATE_USES symport_aten)
# Under UndefinedBehaviorSanitizer, that check needs type information that libtorch does not export.
target_compile_options(symport_jit PRIVATE -fno-sanitize=vptr)
symport_layer(exporter FOLDERS exporter EXCEPT "exporter/(torch/script|proto)/"
              USES symport_symbolics symport_passes symport_proto symport_jit
              PRIVATE_USES symport_aten PRECOMPILE_ATEN)
symport_layer(api FOLDERS api USES symport_exporter PRIVATE_USES symport_aten)
set_source_files_properties(exporter/proto/encode.cpp api/plugin.cpp PROPERTIES
                            COMPILE_DEFINITIONS SYMPORT_VERSION="${PROJECT_VERSION}")

add_library(symport SHARED)
target_link_libraries(symport PRIVATE ${SYMPORT_LAYERS} ${CMAKE_DL_LIBS} PUBLIC fmt::fmt)
target_include_directories(symport PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
symport_ship(symport)
include(cmake/Package.cmake)

add_subdirectory(runtime)
if(SYMPORT_PYTHON)
  add_subdirectory(bindings)
endif()
if(SYMPORT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/native)
endif()
