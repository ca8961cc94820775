add_subdirectory(unit)
add_subdirectory(programs)
add_subdirectory(doubles)
add_subdirectory(e2e)
