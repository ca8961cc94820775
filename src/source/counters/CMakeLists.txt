flopsight_folder(counting fs_metric)
