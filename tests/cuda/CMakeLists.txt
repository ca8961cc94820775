if(NOT TARGET cuda_headers)
  return()
endif()

# One library stands in for both the driver and CUPTI.
add_library(cuda_double SHARED double_driver.c double_cupti.c)
flopsight_strict(cuda_double)
target_link_libraries(cuda_double PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(cuda_double PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles/cuda)
foreach(major 12 13)
  add_custom_command(TARGET cuda_double POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 libcupti.so.${major}
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles/cuda)
endforeach()

add_executable(cuda_job job.c)
flopsight_strict(cuda_job)
target_link_libraries(cuda_job PRIVATE cuda_headers cuda_double)
set_target_properties(cuda_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# The real CUPTI's host half needs no GPU. It loads its libraries in a way that ASan refuses.
find_library(CUPTI_LIBRARY cupti HINTS ${CUPTI_INCLUDE}/.. PATH_SUFFIXES lib64 lib)
if(CUPTI_LIBRARY AND NOT FLOPSIGHT_SANITIZE)
  add_executable(cuda_catalog_test catalog_test.c)
  flopsight_target(cuda_catalog_test)
  target_include_directories(cuda_catalog_test PRIVATE ../unit)
  target_link_libraries(cuda_catalog_test PRIVATE fs_source cuda_headers ${CUPTI_LIBRARY} cmocka)
  # CUPTI opens its own libraries by name.
  get_filename_component(folder ${CUPTI_LIBRARY} DIRECTORY)
  set_target_properties(cuda_catalog_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME cuda_catalog_test COMMAND cuda_catalog_test)
  set_tests_properties(cuda_catalog_test PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${folder})
endif()
