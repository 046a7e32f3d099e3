# A project of its own, which uses an installed symport:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=$(python -c 'import symport; print(symport.cmake_prefix_path)')
cmake_minimum_required(VERSION 3.21)
project(symport_plugin_example CXX)

find_package(symport 0.1 REQUIRED)

add_library(demo_plugin MODULE plugin.cpp)
target_link_libraries(demo_plugin PRIVATE symport::symport)

add_executable(convert convert.cpp)
target_link_libraries(convert PRIVATE symport::symport)
