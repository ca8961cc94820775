# Stand-ins for vendors' libraries, at the vendors' own boundaries. Tests select one with
# LD_LIBRARY_PATH.
add_library(nvml_double MODULE nvml.c)
flopsight_strict(nvml_double)
set_target_properties(nvml_double PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles/nvml)
target_compile_options(nvml_double PRIVATE -Wno-missing-prototypes)

add_library(pmu_double MODULE pmu.c)
flopsight_strict(pmu_double)
target_link_libraries(pmu_double PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(pmu_double PROPERTIES C_VISIBILITY_PRESET default)
