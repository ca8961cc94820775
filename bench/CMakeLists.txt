foreach(name stolen io_calls)
  add_executable(${name} ${name}.c)
  flopsight_strict(${name})
  target_link_libraries(${name} PRIVATE Threads::Threads)
endforeach()

if(TARGET flopsight-exact)
  add_executable(exact_loops exact_loops.c)
  flopsight_strict(exact_loops)
  # AVX2, since valgrind cannot run AVX-512.
  target_compile_options(exact_loops PRIVATE -O3 -mavx2 -mfma -ffp-contract=fast -falign-loops=64)
  target_link_libraries(exact_loops PRIVATE m)
endif()
