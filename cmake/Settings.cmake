set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(SYMPORT_WARNINGS -Wall -Wextra $<$<BOOL:${SYMPORT_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # After inlining, GCC gives these falsely inside the standard library.
  list(APPEND SYMPORT_WARNINGS -Wno-dangling-pointer -Wno-maybe-uninitialized -Wno-restrict
       -Wno-stringop-overflow -Wno-array-bounds)
endif()
# Nothing replaces our symbols at load time, so calls between them may be inlined.
add_compile_options(-fno-semantic-interposition -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:-Bsymbolic-functions)
# The conversions of float16 come from this archive, since only the newest systems have them.
set(CMAKE_CXX_STANDARD_LIBRARIES "${CMAKE_CXX_STANDARD_LIBRARIES} -lgcc")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # These settings let other checkouts share the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

# The build tree holds an importable package here, so that tests run without an install.
set(SYMPORT_PACKAGE_DIR ${PROJECT_BINARY_DIR}/python/symport)

# Adds the sources of the folders to the target, each folder as one translation unit. That takes a
# third of the time. Names that are private to a file must therefore differ within its folder.
function(symport_compile target)
  foreach(folder ${ARGN})
    file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
    string(MAKE_C_IDENTIFIER ${folder} unit)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
    target_sources(${target} PRIVATE ${sources})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE FMT_HEADER_ONLY SYMPORT_VERSION="${PROJECT_VERSION}")
  target_compile_options(${target} PRIVATE ${SYMPORT_WARNINGS})
endfunction()

# Those with sources, in and below the given ones.
function(symport_folders result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1/*.cpp")
  file(GLOB_RECURSE folders RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${ARGN})
  list(TRANSFORM folders REPLACE "/[^/]*$" "")
  list(REMOVE_DUPLICATES folders)
  set(${result} ${folders} PARENT_SCOPE)
endfunction()
