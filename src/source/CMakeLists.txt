file(GLOB sources CONFIGURE_DEPENDS *.c amd/*.c code/*.c energy/*.c exact/*.c job_counters/*.c nvml/*.c sampler/*.c usage/*.c)
add_library(fs_source STATIC ${sources})
flopsight_target(fs_source)
target_link_libraries(fs_source PUBLIC fs_channel fs_counting fs_host fs_isa fs_record fs_symbol Threads::Threads)
