find_package(GTest CONFIG REQUIRED)

# One program for each folder, so that a change relinks little.
file(GLOB folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE symport symport_aten GTest::gtest_main)
    # Tests run once, so compiling them is most of their cost.
    target_compile_options(${folder}_test PRIVATE -O0)
    symport_precompile(${folder}_test tests <gtest/gtest.h>)
    add_test(NAME ${folder} COMMAND ${folder}_test)
  endif()
endforeach()

add_library(onnx_reader OBJECT onnx_reader.cpp)
target_link_libraries(onnx_reader PRIVATE symport symport_onnx)
target_compile_options(onnx_reader PRIVATE -O0)
target_link_libraries(kernels_test PRIVATE onnx_reader)
target_link_libraries(proto_test PRIVATE onnx_reader)

# The onnx Python package ships ONNX's own tests of each operator.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
  OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set_source_files_properties(kernels/node_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            SYMPORT_ONNX_NODE_TESTS="${onnx_package}/backend/test/data/node")
