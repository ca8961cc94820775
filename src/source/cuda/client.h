/* Turns what one agent says of one GPU into records. */
#pragma once

#include "channel/gpu_entry.h"
#include "source/source.h"

struct cuda_client {
    uint64_t id;
    uint32_t number;
    pid_t pid;
    bool gone;
    /* Amounts are added up between writes, by shape from 1. */
    ARRAY(struct gpu_launches) launches;
    struct gpu_activity activity;
    bool has_news;
    int64_t last_heard;
};

void cuda_client_start(struct cuda_client *client, const struct source_context *context,
                       uint32_t process, struct gpu_identity *identity, struct gpu_plan *plan);
void cuda_client_add(struct cuda_client *client, struct record_writer *writer,
                     const struct gpu_entry *entry, const void *tail);
void cuda_client_write(struct cuda_client *client, struct record_writer *writer);
void cuda_client_free(struct cuda_client *client);
void cuda_write_trouble(struct record_writer *writer, enum gpu_trouble trouble, const char *detail);
