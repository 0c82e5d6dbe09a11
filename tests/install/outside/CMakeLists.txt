cmake_minimum_required(VERSION 3.20)
project(mine CXX)

find_package(locogym 1 REQUIRED)
add_library(mine MODULE mine.cpp)
target_link_libraries(mine PRIVATE locogym::locogym)
