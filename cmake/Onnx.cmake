# libonnx, built from the sources in onnx's Python package.

# A static library of protobuf's classes for ONNX, in the given namespace. protobuf refuses a second
# file or message of one name in a process, so the files' folder has that name too.
function(symport_onnx_classes target namespace)
  set(folder ${PROJECT_BINARY_DIR}/${target})
  set(sources)
  foreach(name onnx-ml onnx-data onnx-operators-ml)
    file(READ ${SYMPORT_ONNX_PACKAGE}/${name}.proto text)
    string(REPLACE "package onnx;" "package ${namespace};" text "${text}")
    string(REPLACE "import \"onnx/" "import \"${namespace}/" text "${text}")
    # Stand-ins are stored as JSON, which needs the full runtime.
    string(REPLACE "option optimize_for = LITE_RUNTIME;" "" text "${text}")
    set(stem ${folder}/${namespace}/${name})
    file(CONFIGURE OUTPUT ${stem}.proto CONTENT "@text@" @ONLY)
    add_custom_command(OUTPUT ${stem}.pb.cc ${stem}.pb.h DEPENDS ${stem}.proto
                       COMMAND ${SYMPORT_PROTOC} -I ${folder} --cpp_out ${folder} ${stem}.proto)
    list(APPEND sources ${stem}.pb.cc)
    if(NOT namespace STREQUAL onnx)
      file(CONFIGURE OUTPUT ${folder}/onnx/${name}.pb.h CONTENT "#include <${namespace}/${name}.pb.h>\n")
    endif()
  endforeach()
  # Only this package's headers, and not those of its neighbours.
  file(MAKE_DIRECTORY ${folder}/package)
  file(CREATE_LINK ${SYMPORT_ONNX_PACKAGE} ${folder}/package/onnx SYMBOLIC)
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} SYSTEM PUBLIC ${folder} ${folder}/package)
  target_compile_definitions(${target} PUBLIC ONNX_ML=1 ONNX_NAMESPACE=${namespace})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()

symport_onnx_classes(symport_onnx symport_onnx)
set(folder ${PROJECT_BINARY_DIR}/symport_onnx)
symport_ask_python(ONNX_VERSION ${Python_EXECUTABLE} -c
                   "import importlib.metadata as m\nprint(m.version('onnx'))")
string(REGEX MATCHALL "[0-9]+" parts ${ONNX_VERSION})
list(POP_FRONT parts ONNX_VERSION_MAJOR ONNX_VERSION_MINOR ONNX_VERSION_PATCH)
if(EXISTS ${SYMPORT_ONNX_PACKAGE}/common/version.h.in)
  configure_file(${SYMPORT_ONNX_PACKAGE}/common/version.h.in ${folder}/onnx/common/version.h @ONLY)
endif()

# What the checker needs. Most is the operators' schemas, which run once.
set(folder ${folder}/package/onnx)
file(GLOB schemas ${folder}/defs/*/*.cc)
file(GLOB sources ${folder}/checker.cc ${folder}/defs/*.cc ${folder}/shape_inference/*.cc
     ${folder}/inliner/*.cc ${folder}/common/assertions.cc ${folder}/common/status.cc ${folder}/common/path.cc)
add_library(symport_checker STATIC ${sources})
target_compile_definitions(symport_checker PUBLIC __ONNX_NO_DOC_STRINGS)
target_compile_options(symport_checker PRIVATE -O1)
target_link_libraries(symport_checker PUBLIC symport_onnx symport_schemas)
add_library(symport_schemas STATIC ${schemas})
target_compile_options(symport_schemas PRIVATE -O0)
target_link_libraries(symport_schemas PUBLIC symport_checker)
foreach(target symport_checker symport_schemas)
  target_precompile_headers(${target} PRIVATE <onnx/defs/function.h> <onnx/defs/schema.h>)
endforeach()
