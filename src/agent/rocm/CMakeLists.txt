file(GLOB sources CONFIGURE_DEPENDS *.c)
flopsight_agent(rocm ${sources})
# Its threads and its exit handler outlive any dlclose.
target_link_options(flopsight-rocm PRIVATE LINKER:-z,nodelete)

# The agent needs no part of ROCm to build. Where the SDK's headers are, they check sdk.h.
find_path(ROCPROFILER_SDK_INCLUDE rocprofiler-sdk/device_counting_service.h
  HINTS $ENV{ROCM_PATH} /opt/rocm PATH_SUFFIXES include)
if(ROCPROFILER_SDK_INCLUDE)
  include(CheckLanguage)
  check_language(CXX)
endif()
if(ROCPROFILER_SDK_INCLUDE AND CMAKE_CXX_COMPILER)
  message(STATUS "Checking our declarations against ${ROCPROFILER_SDK_INCLUDE}/rocprofiler-sdk")
  add_custom_target(rocm-declarations ALL
    ${CMAKE_CXX_COMPILER} -std=c++17 -fsyntax-only -w -I ${PROJECT_SOURCE_DIR}/src
    -isystem ${ROCPROFILER_SDK_INCLUDE} ${CMAKE_CURRENT_SOURCE_DIR}/check/declarations.cpp VERBATIM)
endif()
