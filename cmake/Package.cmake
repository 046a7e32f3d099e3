# What the package holds besides libraries and Python: the public header with all that it includes,
# the files that find_package(symport) reads, and the version of PyTorch to check at import.
include(CMakePackageConfigHelpers)

function(symport_ship_file path)
  get_filename_component(folder symport/${path} DIRECTORY)
  install(FILES ${SYMPORT_PACKAGE_DIR}/${path} DESTINATION ${folder})
endfunction()

set(pending api/symport.h)
set(public_headers)
while(pending)
  list(POP_FRONT pending header)
  if(NOT header IN_LIST public_headers)
    list(APPEND public_headers ${header})
    configure_file(${header} ${SYMPORT_PACKAGE_DIR}/include/${header} COPYONLY)
    symport_ship_file(include/${header})
    file(STRINGS ${header} includes REGEX "^#include \"")
    list(TRANSFORM includes REPLACE "^#include \"(.*)\"$" "\\1")
    list(APPEND pending ${includes})
  endif()
endwhile()

configure_file(cmake/symportConfig.cmake.in ${SYMPORT_PACKAGE_DIR}/cmake/symportConfig.cmake @ONLY)
write_basic_package_version_file(${SYMPORT_PACKAGE_DIR}/cmake/symportConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
file(CONFIGURE OUTPUT ${SYMPORT_PACKAGE_DIR}/torch_version.txt CONTENT "${SYMPORT_TORCH_VERSION}\n")
foreach(path cmake/symportConfig.cmake cmake/symportConfigVersion.cmake torch_version.txt)
  symport_ship_file(${path})
endforeach()
