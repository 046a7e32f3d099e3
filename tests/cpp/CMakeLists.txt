# Tests run once, so compiling them is most of their cost.
add_compile_options(-O0)
link_libraries(symport_${SYMPORT_TORCH_RELEASE})
# The core needs the thin library, even if a test does not.
add_link_options(LINKER:--no-as-needed)

# One program for each folder, so that a change relinks little.
symport_folders(folders tests/cpp)
list(REMOVE_ITEM folders tests/cpp)
foreach(folder ${folders})
  get_filename_component(name ${folder} NAME)
  add_executable(${name}_test)
  symport_compile(${name}_test ${folder})
  target_link_libraries(${name}_test PRIVATE aten_${SYMPORT_TORCH_RELEASE} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endforeach()

# In ONNX's usual namespace, as a user's program would have them beside the core's.
symport_onnx_classes(stock_onnx onnx)
add_library(onnx_reader STATIC)
symport_compile(onnx_reader tests/cpp)
target_link_libraries(onnx_reader PRIVATE stock_onnx symport_fmt)
target_link_libraries(kernels_test PRIVATE onnx_reader)
target_link_libraries(proto_test PRIVATE onnx_reader)

# The onnx Python package ships ONNX's own tests of each operator.
target_compile_definitions(kernels_test PRIVATE
                           SYMPORT_ONNX_NODE_TESTS="${SYMPORT_ONNX_PACKAGE}/backend/test/data/node")
