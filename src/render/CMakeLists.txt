pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
flopsight_folder(render fs_table PkgConfig::JANSSON)
