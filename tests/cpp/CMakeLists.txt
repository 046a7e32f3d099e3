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
