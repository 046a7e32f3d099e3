set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra $<$<BOOL:${SYMPORT_WERROR}>:-Werror>)
# After inlining, GCC gives these falsely inside the standard library.
add_compile_options(
  "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-Wno-dangling-pointer;-Wno-maybe-uninitialized>")
# Nothing replaces our symbols at load time, so calls between them may be inlined.
add_compile_options(-fno-semantic-interposition)

# Most of the code is glue whose time is spent elsewhere, and -O2 would nearly double its
# compilation. What an export spends its time in gets -O1, the most that can share the precompiled
# headers.
string(REPLACE "-O3" "-Og" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
file(GLOB hot_sources CONFIGURE_DEPENDS ir/*.cpp exporter/torch/*.cpp kernels/vision/*.cpp
     passes/onnx/rewriter.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # These settings let precompiled headers and other checkouts share the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} base_dir=${PROJECT_SOURCE_DIR}
      sloppiness=pch_defines,time_macros,include_file_mtime,include_file_ctime)
endif()
