flopsight_folder(table fs_base)
