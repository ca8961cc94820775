# Stand-ins for vendors' libraries, at the vendors' own boundaries. Tests select one with
# LD_LIBRARY_PATH.
add_library(nvml_double MODULE nvml.c)
flopsight_strict(nvml_double)
set_target_properties(nvml_double PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles/nvml)
target_compile_options(nvml_double PRIVATE -Wno-missing-prototypes)

add_library(machine_pmu_double MODULE machine_pmu.c)
flopsight_strict(machine_pmu_double)
target_link_libraries(machine_pmu_double PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(machine_pmu_double PROPERTIES C_VISIBILITY_PRESET default)

add_library(pmu_double MODULE pmu.c)
flopsight_strict(pmu_double)
target_link_libraries(pmu_double PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(pmu_double PROPERTIES C_VISIBILITY_PRESET default)

# rocprofiler-sdk 0.6 of ROCm 6.4 and 1.0 of ROCm 7, and a job that loads it as HIP does.
foreach(rocm 6 7)
  add_library(rocprofiler_double_${rocm} MODULE rocprofiler.c)
  flopsight_strict(rocprofiler_double_${rocm})
  target_compile_definitions(rocprofiler_double_${rocm} PRIVATE ROCM=${rocm})
  target_compile_options(rocprofiler_double_${rocm} PRIVATE -Wno-missing-prototypes)
  target_link_libraries(rocprofiler_double_${rocm} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(rocprofiler_double_${rocm} PROPERTIES
    OUTPUT_NAME rocprofiler-sdk C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles/rocm${rocm})
endforeach()
add_executable(hip_job hip_job.c)
flopsight_strict(hip_job)
target_link_libraries(hip_job PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(hip_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_library(lustre_double MODULE lustre.c)
flopsight_strict(lustre_double)
set_target_properties(lustre_double PROPERTIES C_VISIBILITY_PRESET default)
