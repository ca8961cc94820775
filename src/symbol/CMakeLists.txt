pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf zlib)
flopsight_folder(symbol fs_base PkgConfig::ELFUTILS ${CMAKE_DL_LIBS})
