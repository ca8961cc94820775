# An agent is loaded into the job: no sanitizers, no libraries of ours, and every symbol bound at
# load time, since lazy binding is not safe in a signal handler.
function(flopsight_agent name)
  add_library(flopsight-${name} MODULE ${ARGN})
  flopsight_strict(flopsight-${name})
  target_link_libraries(flopsight-${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(flopsight-${name} PRIVATE LINKER:-z,now LINKER:-z,defs)
  set_target_properties(flopsight-${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/flopsight)
  install(TARGETS flopsight-${name} DESTINATION lib/flopsight)
endfunction()

file(GLOB preload CONFIGURE_DEPENDS preload/*.c ../channel/preloadable.c)
set_source_files_properties(preload/strings.c PROPERTIES COMPILE_OPTIONS -ffreestanding)
function(flopsight_preloaded_agent name)
  flopsight_agent(${name} ${preload} ${ARGN})
  target_compile_options(flopsight-${name} PRIVATE
    -U_FORTIFY_SOURCE -include ${CMAKE_CURRENT_SOURCE_DIR}/preload/hidden.h)
endfunction()

file(GLOB timer CONFIGURE_DEPENDS timer/*.c)
flopsight_preloaded_agent(timer ${timer})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  file(GLOB exact CONFIGURE_DEPENDS exact/*.c ../channel/exact.c ../isa/x86_*.c)
  flopsight_preloaded_agent(exact ${exact})
  target_link_libraries(flopsight-exact PRIVATE ${ZYDIS})
  # The engine runs amid the job's registers and with the job's FS. See exact/support.h.
  target_compile_options(flopsight-exact PRIVATE
    -mgeneral-regs-only -fno-stack-protector -fcf-protection=none)
  target_link_options(flopsight-exact PRIVATE LINKER:-z,initfirst)
endif()
add_subdirectory(cuda)
add_subdirectory(rocm)
file(GLOB io CONFIGURE_DEPENDS io/*.c)
flopsight_preloaded_agent(io ${io} ../base/hash.c)
