include(CMakePackageConfigHelpers)

# Not named flopsight, which is the command.
add_library(flopsight_library SHARED engine.c evaluator.c region.c)
add_library(flopsight::flopsight ALIAS flopsight_library)
flopsight_target(flopsight_library)
target_link_libraries(flopsight_library PRIVATE fs_counting)
target_include_directories(flopsight_library PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(flopsight_library PROPERTIES
  OUTPUT_NAME flopsight EXPORT_NAME flopsight
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Always lib, since the library finds the catalog at ../share.
install(TARGETS flopsight_library EXPORT flopsight LIBRARY DESTINATION lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)
install(EXPORT flopsight NAMESPACE flopsight:: FILE flopsightConfig.cmake
        DESTINATION lib/cmake/flopsight)
write_basic_package_version_file(flopsightConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(flopsight.pc.in flopsight.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/flopsightConfigVersion.cmake
        DESTINATION lib/cmake/flopsight)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/flopsight.pc DESTINATION lib/pkgconfig)
