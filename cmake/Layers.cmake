# The build tree holds an importable package here, so that tests run without an install.
set(SYMPORT_PACKAGE_DIR ${PROJECT_BINARY_DIR}/python/symport)

# symport_layer(NAME FOLDERS ... [EXCEPT regex] USES ... [PRIVATE_USES ...] [PRECOMPILE_ATEN])
function(symport_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PRECOMPILE_ATEN" "EXCEPT" "FOLDERS;USES;PRIVATE_USES")
  list(TRANSFORM arg_FOLDERS APPEND "/*.cpp")
  file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${arg_FOLDERS})
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  if(NOT sources)
    add_library(symport_${name} INTERFACE)
    return()
  endif()
  add_library(symport_${name} OBJECT ${sources})
  target_include_directories(symport_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(symport_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE_USES})
  if(arg_PRECOMPILE_ATEN)
    symport_precompile(symport_${name} aten <ATen/ATen.h>)
  else()
    symport_precompile(symport_${name} "plain${arg_PRIVATE_USES}")
  endif()
  set(SYMPORT_LAYERS ${SYMPORT_LAYERS} symport_${name} PARENT_SCOPE)
endfunction()

# Precompiles the standard library, fmt and any further headers. Targets of one group have the same
# flags, so the first compiles the headers and the others reuse them.
function(symport_precompile target group)
  get_property(owner GLOBAL PROPERTY SYMPORT_HEADER_OWNER_${group})
  if(owner)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  else()
    target_precompile_headers(${target} PRIVATE ${ARGN} <algorithm> <cmath> <deque> <functional>
                              <map> <memory> <numeric> <optional> <span> <unordered_map>
                              <unordered_set> <variant> <fmt/format.h> <fmt/ranges.h>)
    set_property(GLOBAL PROPERTY SYMPORT_HEADER_OWNER_${group} ${target})
  endif()
endfunction()

# Puts a library into the Python package, in the build tree and when installed.
function(symport_ship target)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SYMPORT_PACKAGE_DIR}
                        INSTALL_RPATH "$ORIGIN;$ORIGIN/../torch/lib" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} LIBRARY DESTINATION symport)
endfunction()
