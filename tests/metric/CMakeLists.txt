find_program(PYTEST NAMES pytest-3 pytest REQUIRED)

add_executable(metric_probe probe.c)
flopsight_target(metric_probe)
target_link_libraries(metric_probe PRIVATE fs_counting)

set(environment TEST_BUILD_DIR=${PROJECT_BINARY_DIR} TEST_SANITIZE=${FLOPSIGHT_SANITIZE}
                PYTHONDONTWRITEBYTECODE=1)
file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite ${suites})
  get_filename_component(name ${suite} NAME_WE)
  add_test(NAME metric_${name} COMMAND ${PYTEST} -q -rs -p no:cacheprovider ${suite})
  set_tests_properties(metric_${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endforeach()

# Built here so that they are linted; scripts/test-arm64 and bench/counters run them.
foreach(source tests/arm64/guest.c tests/arm64/monitor_guest.c
               bench/metric_engine.c examples/region/region.c)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/${source})
  flopsight_target(${name})
  target_link_libraries(${name} PRIVATE fs_counting)
endforeach()
target_link_libraries(monitor_guest PRIVATE fs_monitor)
target_link_libraries(region PRIVATE flopsight::flopsight)
add_executable(library_user library_user.c)
flopsight_target(library_user)
target_link_libraries(library_user PRIVATE flopsight::flopsight)
