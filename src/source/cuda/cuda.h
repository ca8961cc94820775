/* NVIDIA GPUs from inside the job: what the CUDA agent traces and counts. */
#pragma once

#include "source/source.h"

#define CUDA_AGENT "lib/flopsight/libflopsight-cuda.so"

extern const struct source_ops cuda_source;

/* The descriptors of an attachment, in order. */
enum { CUDA_CHANNEL, CUDA_BOARD, CUDA_BELL, CUDA_DESCRIPTORS };

/* Without descriptors, it says why the agent is not in the job. */
struct cuda_attachment {
    char reason[320], fix[192];
};

bool cuda_has_driver(void);
void cuda_attach(void **state, struct job_view *job, struct handover *offer,
                 struct handover *attachment);
void cuda_detach(void *state);
