# The core, which has no PyTorch in it, and a thin library for each release of PyTorch.
# bindings/_symport_entry/thin_build.py builds a thin library in the same way, without CMake.

symport_folders(SYMPORT_IR_FOLDERS ir)
symport_folders(SYMPORT_CORE_FOLDERS passes symbolics exporter/lowering exporter/proto
                exporter/resolve exporter/trace)
symport_folders(SYMPORT_KERNEL_FOLDERS kernels)
symport_folders(SYMPORT_EXPORTER_FOLDERS api exporter/driver exporter/precision exporter/torch
                exporter/verify)
symport_folders(SYMPORT_EXTENSION_FOLDERS bindings)

# Puts a library into a folder of the Python package, in the build tree and when installed.
function(symport_ship target folder name)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${SYMPORT_PACKAGE_DIR}/${folder}
                        ARCHIVE_OUTPUT_DIRECTORY ${SYMPORT_PACKAGE_DIR}/${folder})
  install(TARGETS ${target} DESTINATION symport/${folder})
endfunction()

# conda keeps them outside the package.
function(symport_torch_headers result package)
  find_path(torch_headers ATen/ATen.h PATHS ${package}/include ${package}/../../../../include
            NO_DEFAULT_PATH NO_CACHE REQUIRED)
  set(${result} ${torch_headers} PARENT_SCOPE)
endfunction()

# As `release_of` in bindings/_symport_entry/thin.py.
function(symport_torch_release result package)
  # The first is in Python's package, and the second in libtorch's archive.
  file(GLOB file ${package}/version.py ${package}/build-version)
  file(STRINGS ${file} line REGEX "^(__version__ = |[0-9])" LIMIT_COUNT 1)
  string(REGEX MATCH "[0-9][^'\"]*" version "${line}")
  string(REGEX REPLACE "^([0-9]+\\.[0-9]+\\.[0-9]+)\\+.*" "\\1" version "${version}")
  set(${result} ${version} PARENT_SCOPE)
endfunction()

function(symport_add_core torch_package)
  # fmt comes with PyTorch, and is the only part of it that the core sees.
  symport_torch_headers(headers ${torch_package})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/fmt)
  file(CREATE_LINK ${headers}/fmt ${PROJECT_BINARY_DIR}/fmt/fmt SYMBOLIC)
  add_library(symport_fmt INTERFACE)
  target_include_directories(symport_fmt SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/fmt)

  # From this archive the runtime library takes what it uses, so that it needs none of the exporter.
  add_library(symport_ir STATIC)
  symport_compile(symport_ir ${SYMPORT_IR_FOLDERS})
  target_link_libraries(symport_ir PRIVATE symport_fmt)
  symport_ship(symport_ir thin/source symport_ir)

  # What it needs of PyTorch it leaves undefined, for the thin library that loads it.
  add_library(symport_core SHARED $<TARGET_OBJECTS:symport_ir>)
  symport_compile(symport_core ${SYMPORT_CORE_FOLDERS})
  target_link_libraries(symport_core PRIVATE symport_fmt symport_checker)
  target_link_options(symport_core PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/api/exports.map)
  set_target_properties(symport_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  symport_ship(symport_core "" symport_core)
endfunction()

function(symport_add_extension release python)
  symport_ask_python(facts ${python} -c
    "import sysconfig as s\nprint(s.get_path('include'), s.get_config_var('EXT_SUFFIX'), sep=chr(59))")
  list(POP_FRONT facts headers suffix)
  set(target extension_${release}${suffix})
  add_library(${target} MODULE)
  symport_compile(${target} ${SYMPORT_EXTENSION_FOLDERS})
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  target_link_libraries(${target} PRIVATE symport_${release} torch_python_${release})
  target_compile_options(${target} PRIVATE -fvisibility=hidden -Os)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX ${suffix})
  symport_ship(${target} thin/${release} _C)
endfunction()

function(symport_add_thin_library package)
  symport_torch_release(release ${package})
  symport_torch_headers(headers ${package})
  # Not by PyTorch's own CMake files, which would ask for a CUDA toolkit.
  add_library(aten_${release} INTERFACE)
  target_include_directories(aten_${release} SYSTEM INTERFACE ${headers} ${headers}/torch/csrc/api/include)
  target_link_libraries(aten_${release} INTERFACE ${package}/lib/libtorch_cpu.so ${package}/lib/libc10.so)
  add_library(torch_python_${release} INTERFACE)
  target_link_libraries(torch_python_${release} INTERFACE aten_${release} ${package}/lib/libtorch_python.so)
  set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/../.. $ORIGIN/../../../torch/lib)
  if(SYMPORT_USERS_TORCH)
    list(APPEND CMAKE_INSTALL_RPATH ${package}/lib)
  endif()

  add_library(kernels_${release} OBJECT)
  symport_compile(kernels_${release} ${SYMPORT_KERNEL_FOLDERS})
  target_link_libraries(kernels_${release} PRIVATE aten_${release})

  add_library(symport_${release} SHARED)
  symport_compile(symport_${release} ${SYMPORT_EXPORTER_FOLDERS})
  target_link_libraries(symport_${release} PUBLIC symport_core
                        PRIVATE kernels_${release} aten_${release} ${CMAKE_DL_LIBS})
  # Under UndefinedBehaviorSanitizer, that check needs type information that libtorch does not export.
  target_compile_options(symport_${release} PRIVATE -fno-sanitize=vptr)
  symport_ship(symport_${release} thin/${release} symport)

  # ONNX Runtime unloads a library with its session, but the dispatcher keeps the bundled kernels.
  add_library(runtime_${release} SHARED)
  symport_compile(runtime_${release} runtime)
  target_link_libraries(runtime_${release} PRIVATE kernels_${release} symport_ir aten_${release})
  target_link_options(runtime_${release} PRIVATE LINKER:-z,nodelete LINKER:--no-undefined
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/runtime/exports.map)
  symport_ship(runtime_${release} thin/${release} symport_runtime)

  # Release wheels name several interpreters.
  if(SYMPORT_PYTHON AND NOT DEFINED SYMPORT_PYTHONS_${release})
    set(SYMPORT_PYTHONS_${release} ${Python_EXECUTABLE})
  endif()
  foreach(python ${SYMPORT_PYTHONS_${release}})
    symport_add_extension(${release} ${python})
  endforeach()
endfunction()

list(GET SYMPORT_TORCH_PACKAGES 0 SYMPORT_TORCH_PACKAGE)
symport_torch_release(SYMPORT_TORCH_RELEASE ${SYMPORT_TORCH_PACKAGE})
symport_add_core(${SYMPORT_TORCH_PACKAGE})
foreach(package ${SYMPORT_TORCH_PACKAGES})
  symport_add_thin_library(${package})
endforeach()
