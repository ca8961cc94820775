flopsight_folder(monitor fs_source fs_table)
