pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/run.pb-c.c ${generated}/run.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR} run.proto
  DEPENDS run.proto)
add_library(fs_schema STATIC ${generated}/run.pb-c.c)
target_include_directories(fs_schema SYSTEM PUBLIC ${generated})
target_link_libraries(fs_schema PUBLIC PkgConfig::PROTOBUF_C)

flopsight_folder(record fs_base fs_schema PkgConfig::ZSTD)
