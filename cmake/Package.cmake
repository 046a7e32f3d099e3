# What the package holds besides libraries: the Python modules, the public header with all that it
# includes, the files that find_package(symport) reads, and the sources of the thin library.
include(CMakePackageConfigHelpers)

function(symport_ship_file path)
  get_filename_component(folder symport/${path} DIRECTORY)
  install(FILES ${SYMPORT_PACKAGE_DIR}/${path} DESTINATION ${folder})
endfunction()

# Copies the files, and the project's headers that they include, to a folder of the package.
function(symport_ship_sources folder)
  set(pending ${ARGN})
  set(shipped)
  while(pending)
    list(POP_FRONT pending file)
    if(NOT file IN_LIST shipped)
      list(APPEND shipped ${file})
      symport_link(${file} symport/${folder}/${file})
      get_filename_component(destination symport/${folder}/${file} DIRECTORY)
      install(FILES ${file} DESTINATION ${destination})
      file(STRINGS ${file} includes REGEX "^#include \"")
      list(TRANSFORM includes REPLACE "^#include \"(.*)\".*$" "\\1")
      list(APPEND pending ${includes})
    endif()
  endwhile()
endfunction()

function(symport_link source path)
  get_filename_component(link ${SYMPORT_PACKAGE_DIR}/../${path} ABSOLUTE)
  get_filename_component(folder ${link} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${source} ${link} SYMBOLIC)
endfunction()

symport_ship_sources(include api/symport.h)
configure_file(cmake/symportConfig.cmake.in ${SYMPORT_PACKAGE_DIR}/cmake/symportConfig.cmake @ONLY)
write_basic_package_version_file(${SYMPORT_PACKAGE_DIR}/cmake/symportConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
symport_ship_file(cmake/symportConfig.cmake)
symport_ship_file(cmake/symportConfigVersion.cmake)

if(SYMPORT_PYTHON)
  file(GLOB_RECURSE modules RELATIVE ${PROJECT_SOURCE_DIR}/bindings CONFIGURE_DEPENDS
       bindings/*.py bindings/*.pyi bindings/*.html bindings/*.txt bindings/symport/*.h bindings/py.typed)
  foreach(module ${modules})
    symport_link(bindings/${module} ${module})
  endforeach()

  set(folders ${SYMPORT_KERNEL_FOLDERS} ${SYMPORT_EXPORTER_FOLDERS} ${SYMPORT_EXTENSION_FOLDERS} runtime)
  list(TRANSFORM folders APPEND /*.cpp)
  file(GLOB sources RELATIVE ${PROJECT_SOURCE_DIR} ${folders})
  symport_ship_sources(thin/source ${sources} runtime/exports.map)
endif()
