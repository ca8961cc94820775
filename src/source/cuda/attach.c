/* The CUDA source's half in `flopsight run`: has the driver load the agent. */
#include "source/cuda/cuda.h"

#include "base/file.h"
#include "channel/gpu_board.h"
#include "channel/receiver.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define INJECTION_VARIABLE "CUDA_INJECTION64_PATH"
#define SLOT_COUNT 512

struct attached {
    struct cuda_attachment summary;
    int descriptors[CUDA_DESCRIPTORS], bell_writer;
};

bool cuda_has_driver(void)
{
    /* The last is WSL's. */
    static const char *const signs[] = {"/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        AUTO_FREE char *path = machine_path(signs[i]);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static void decline(struct attached *attached, const char *reason, const char *fix)
{
    snprintf(attached->summary.reason, sizeof attached->summary.reason, "%.300s", reason);
    snprintf(attached->summary.fix, sizeof attached->summary.fix, "%s", fix);
}

static int create_memory(struct attached *attached, bool exact, struct error *error)
{
    int *descriptors = attached->descriptors, bell[2];
    descriptors[CUDA_CHANNEL] = channel_create(SLOT_COUNT, error);
    if (descriptors[CUDA_CHANNEL] < 0)
        return take_descriptor(&descriptors[CUDA_CHANNEL]);
    int board = descriptors[CUDA_BOARD] = memfd_create("flopsight", MFD_CLOEXEC);
    if (board < 0 || fchmod(board, 0600) < 0 || ftruncate(board, sizeof(struct gpu_board)) < 0 ||
        pwrite(board, &exact, sizeof exact, offsetof(struct gpu_board, exact)) < 0 ||
        pipe2(bell, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_from_errno(error, "cannot create shared memory");
    descriptors[CUDA_BELL] = bell[0];
    attached->bell_writer = bell[1];
    return 0;
}

static void inject(struct attached *attached, struct job_view *job)
{
    AUTO_FREE char *agent = installed_path(CUDA_AGENT);
    const char *other = getenv(INJECTION_VARIABLE);
    struct error error;
    if (job->options->gpus && equals(job->options->gpus, "none")) {
        decline(attached, "--gpus none was given", "");
    } else if (!cuda_has_driver()) {
        decline(attached, "no NVIDIA driver is loaded", "");
    } else if (access(agent, R_OK) < 0) {
        decline(attached, "this flopsight was built without the CUDA agent",
                "build it again where the CUDA toolkit's headers are installed");
    } else if (other && *other && !equals(base_name(other), base_name(agent))) {
        decline(attached, INJECTION_VARIABLE " names another tool, and CUDA loads only one",
                "unset " INJECTION_VARIABLE);
    } else if (create_memory(attached, job->options->exact_gpu, &error) < 0) {
        decline(attached, error.message, "");
    } else {
        AUTO_TEXT struct text paths = {0};
        for (int i = 0; i < CUDA_DESCRIPTORS; i++)
            text_printf(&paths, "%s/proc/%d/fd/%d", i ? ":" : "", getpid(),
                        attached->descriptors[i]);
        ARRAY_PUSH(job->environment, xasprintf(INJECTION_VARIABLE "=%s", agent));
        ARRAY_PUSH(job->environment, xasprintf(GPU_VARIABLE "=%s", paths.bytes));
    }
}

void cuda_attach(void **state, struct job_view *job, struct handover *offer UNUSED,
                 struct handover *attachment)
{
    struct attached *attached = *state;
    if (!attached) {
        *state = attached = NEW(struct attached);
        *attached = (struct attached){.descriptors = {-1, -1, -1}, .bell_writer = -1};
        inject(attached, job);
    }
    text_append_bytes(&attachment->bytes, &attached->summary, sizeof attached->summary);
    for (int i = 0; !attached->summary.reason[0] && i < CUDA_DESCRIPTORS; i++)
        ARRAY_PUSH(attachment->descriptors, attached->descriptors[i]);
}

void cuda_detach(void *state)
{
    struct attached *attached = state;
    for (int i = 0; i < CUDA_DESCRIPTORS; i++)
        close_indirect(&attached->descriptors[i]);
    close_indirect(&attached->bell_writer);
    free(attached);
}
