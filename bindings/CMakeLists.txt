file(GLOB_RECURSE modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
     *.py *.pyi *.html py.typed)
foreach(module ${modules})
  get_filename_component(link ${SYMPORT_PACKAGE_DIR}/../${module} ABSOLUTE)
  get_filename_component(folder ${link} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${link} SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
find_library(TORCH_PYTHON_LIBRARY torch_python REQUIRED
             HINTS ${Python_SITEARCH}/torch/lib ${TORCH_INSTALL_PREFIX}/lib)
Python_add_library(_C MODULE WITH_SOABI ${sources})
target_link_libraries(_C PRIVATE symport symport_aten pybind11::headers ${TORCH_PYTHON_LIBRARY})
target_compile_options(_C PRIVATE -fvisibility=hidden)
target_precompile_headers(_C PRIVATE <torch/csrc/utils/pybind.h> <pybind11/functional.h>
                          <pybind11/stl.h> <fmt/format.h>)
symport_ship(_C)
