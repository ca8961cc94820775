flopsight_folder(host fs_base)
