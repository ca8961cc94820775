flopsight_folder(channel fs_base)
