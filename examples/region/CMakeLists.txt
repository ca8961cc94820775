cmake_minimum_required(VERSION 3.20)
project(region LANGUAGES C)

find_package(flopsight 0.1 REQUIRED)
add_executable(region region.c)
target_link_libraries(region PRIVATE flopsight::flopsight)
