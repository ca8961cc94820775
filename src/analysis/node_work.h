/* What exact counting recorded on one node. */
#pragma once

#include "analysis/work.h"
#include "base/map.h"

/* The latest totals of one program image. */
struct node_image {
    uint32_t process;
    ARRAY(struct work_item) items;
};

struct node_place_work {
    uint32_t function, location; /* the second may be NO_INDEX */
    int32_t rank;
    struct work_item item;
};

struct node_work {
    ARRAY(struct node_image) images;
    ARRAY(struct node_place_work) places;
    struct map image_numbers, place_numbers;
};

void node_work_free(struct node_work *work);
