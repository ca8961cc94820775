cmake_minimum_required(VERSION 3.20)
project(flopsight VERSION 0.1.0 LANGUAGES C)

option(FLOPSIGHT_TESTS "Build the tests" OFF)
option(FLOPSIGHT_WERROR "Treat warnings as errors" OFF)
option(FLOPSIGHT_SANITIZE "Build with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/Targets.cmake)

# In order of dependency: a folder uses only folders above it.
add_subdirectory(src/base)

if(FLOPSIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
