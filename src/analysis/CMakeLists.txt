flopsight_folder(analysis fs_isa fs_metric fs_record fs_symbol fs_table)
