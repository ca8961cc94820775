/* Reads one file's records into its node. Every number in a record is checked before it is used. */
#pragma once

#include "analysis/run.h"

typedef ARRAY(uint32_t) index_list;

struct loader {
    struct run *run;
    struct node *node;
    bool has_header, has_end, invalid;
    double time_offset; /* of the file's start from the node's */
    /* From the file's numbers, less one, to the node's indices. */
    index_list devices, gpu_clients, launches, processes, threads;
    ARRAY(const char *) strings;
    /* Other things are only appended, so an offset does. */
    size_t first_module, first_function, first_location, first_stack;
    bool counters_match; /* the file counts what the node's first one does */
    size_t first_layout, first_series, first_gpu, first_meter;
    index_list paths; /* to the node's numbers for them */
};

/* Gives 0, or an error for a file that could be read only in part, or not at all. */
int load_file(struct run *run, struct node *node, const char *path, struct error *error);

/* A record_visitor, whose context is a loader. Gives false for a record that makes no sense. */
bool load_record(void *context, const Rec__Record *record);
void loader_free(struct loader *loader);

/* These give NO_INDEX, and mark the file as invalid, for a number that names nothing. */
uint32_t loader_translate(struct loader *loader, const index_list *list, uint32_t number);
uint32_t loader_offset(struct loader *loader, size_t first, size_t count, uint32_t number);
/* Seconds since the node's start. */
double loader_time(struct loader *loader, int64_t nanoseconds);

void load_profile_record(struct loader *loader, const Rec__Record *record);
void load_counter_record(struct loader *loader, const Rec__Record *record);
void load_device_record(struct loader *loader, const Rec__Record *record);
void load_file_record(struct loader *loader, const Rec__Record *record);
void load_gpu_record(struct loader *loader, const Rec__Record *record);
void load_memory_record(struct loader *loader, const Rec__Record *record);
void load_series_record(struct loader *loader, const Rec__Record *record);
void load_work_record(struct loader *loader, const Rec__Record *any);
