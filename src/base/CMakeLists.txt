flopsight_folder(base m)
