flopsight_folder(recorder fs_source)
