add_executable(stolen stolen.c)
flopsight_strict(stolen)
target_link_libraries(stolen PRIVATE Threads::Threads)
