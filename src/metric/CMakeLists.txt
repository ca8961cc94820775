pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(MD REQUIRED IMPORTED_TARGET GLOBAL libmd)
flopsight_folder(metric fs_host PkgConfig::JANSSON PkgConfig::MD ${CMAKE_DL_LIBS})
