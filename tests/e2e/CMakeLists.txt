find_program(PYTEST NAMES pytest-3 pytest REQUIRED)

# Each test_*.py is one test, which drives the built command as a user would.
file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite ${suites})
  get_filename_component(name ${suite} NAME_WE)
  add_test(NAME e2e_${name} COMMAND ${PYTEST} -q -rs -p no:cacheprovider ${suite})
  set_tests_properties(e2e_${name} PROPERTIES TIMEOUT 600
    ENVIRONMENT "TEST_BUILD_DIR=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endforeach()
