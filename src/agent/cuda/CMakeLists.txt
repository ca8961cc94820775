# The sampling logic needs no CUDA, so that tests can drive it anywhere.
file(GLOB sampling CONFIGURE_DEPENDS sampling/*.c)
add_library(fs_sampling STATIC ${sampling})
flopsight_target(fs_sampling)
target_link_libraries(fs_sampling PUBLIC fs_base)

option(FLOPSIGHT_CUDA "Build the CUDA agent if the toolkit's headers are found" ON)
set(toolkits ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /opt/cuda)
find_path(CUDA_INCLUDE cuda.h HINTS ${toolkits} PATH_SUFFIXES include)
# The range profiler came with CUDA 12.6.
find_path(CUPTI_INCLUDE cupti_range_profiler.h HINTS ${toolkits}
          PATH_SUFFIXES include extras/CUPTI/include)
if(NOT FLOPSIGHT_CUDA OR NOT CUDA_INCLUDE OR NOT CUPTI_INCLUDE)
  message(STATUS "The CUDA agent is left out")
  return()
endif()

# cupti_profiler_host.h includes C++'s <string>, and uses nothing from it.
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/shim/string CONTENT "")
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE
  ${CUDA_INCLUDE} ${CUPTI_INCLUDE} ${CMAKE_CURRENT_BINARY_DIR}/shim)
get_filename_component(toolkit ${CUDA_INCLUDE} DIRECTORY)
target_compile_definitions(cuda_headers INTERFACE CUDA_FOLDER="${toolkit}")

file(GLOB sources CONFIGURE_DEPENDS *.c)
flopsight_agent(cuda ${sources} ${sampling}
  ../../base/array.c ../../base/error.c ../../base/hash.c ../../base/map.c ../../base/memory.c)
target_link_libraries(flopsight-cuda PRIVATE cuda_headers m)
# Its thread and its exit handler must never be unloaded.
target_link_options(flopsight-cuda PRIVATE LINKER:-z,nodelete)
