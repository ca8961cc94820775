/* This process's part of the shared memory. */
#pragma once

#include "channel/exact.h"

extern struct exact_image *image;

/* Gives false if the launch's memory is out of reach. */
bool launch_open(const char *path);
/* `path` may be empty. */
void launch_note_gap(enum exact_gap_reason reason, uint32_t obstacle, uint64_t address,
                     uint64_t file_offset, const char *path);

/* An image that is not yet this process's. Without shared memory it is private, and a gap. */
struct new_image {
    struct exact_image *tables;
    uint32_t serial;
    void *first_counters;
};

bool image_create(struct new_image *created);
/* For the child of a fork: a copy of this one with no counts. */
bool image_duplicate(struct new_image *created);
void image_discard(const struct new_image *created);
/* Frees this process's image and its code cache. */
void image_release(void);
/* Lets go of the one before, and shows this one to the recorder. */
void image_adopt(const struct new_image *created, int32_t parent_pid);
/* Moves counters for one more thread to the given place, which keeps its own memory on failure. */
void image_add_thread(void *counters);
