# The build folder has the layout of an installation, so both find the catalog the same way.
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.json)
foreach(file ${files})
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/flopsight/catalog/${file} COPYONLY)
endforeach()
install(DIRECTORY ./ DESTINATION share/flopsight/catalog FILES_MATCHING PATTERN *.json)
