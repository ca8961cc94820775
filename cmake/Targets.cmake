set(FLOPSIGHT_WARNINGS
    -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 -Wundef -Wwrite-strings
    -Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith
    $<$<BOOL:${FLOPSIGHT_WERROR}>:-Werror>)

# Include path, definitions and warnings, for all of our C.
function(flopsight_strict target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE FLOPSIGHT_VERSION="${PROJECT_VERSION}")
  target_compile_options(${target} PRIVATE ${FLOPSIGHT_WARNINGS})
endfunction()

# The same with the sanitizers, for all that is not loaded into a job.
function(flopsight_target target)
  flopsight_strict(${target})
  if(FLOPSIGHT_SANITIZE)
    set(flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_options(${target} PRIVATE -O1 ${flags})
    target_link_options(${target} PRIVATE ${flags})
  endif()
endfunction()

# One static library, fs_NAME, from the C files in and under the calling folder.
function(flopsight_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(fs_${name} STATIC ${sources})
  flopsight_target(fs_${name})
  target_link_libraries(fs_${name} PUBLIC ${ARGN})
endfunction()
