/* Gives functions, lines and call paths one identity across nodes. */
#include "analysis/groups.h"
#include "analysis/profile.h"
#include "base/hash.h"
#include "base/text.h"
#include "symbol/demangle.h"

#include <inttypes.h>

const char *profile_demangle(struct profile *profile, const char *symbol, bool fortran)
{
    uint64_t key = hash_string(fortran, symbol);
    if (!map_get(&profile->demangled, key)) {
        AUTO_FREE char *name = demangle(symbol, fortran);
        map_put_pointer(&profile->demangled, key, pool_keep(&profile->strings, name));
    }
    return map_get_pointer(&profile->demangled, key);
}

static const char *name_of(struct profile *profile, const struct node_module *module,
                           const struct node_function *function)
{
    if (*function->symbol && module->kind == REC__MODULE__KIND__ANONYMOUS)
        return pool_keep(&profile->strings, function->symbol);
    if (*function->symbol)
        return profile_demangle(profile, function->symbol, module->fortran);
    bool in_file =
        module->kind == REC__MODULE__KIND__LIBRARY || module->kind == REC__MODULE__KIND__PROGRAM;
    AUTO_FREE char *name = xasprintf("%s+0x%" PRIx64, base_name(module->path), function->address);
    return pool_keep(&profile->strings, in_file ? name : module->path);
}

uint32_t profile_function_of(struct profile *profile, const struct node_module *module,
                             const struct node_function *function)
{
    /* A program's own mpi_setup_ is not MPI's. */
    const char *group = group_of(module, function->symbol);
    bool may_be_mpi = equals(group, GROUP_MPI) || starts_with(function->symbol, "PMPI_") ||
                      starts_with(function->symbol, "MPI_");
    AUTO_FREE char *mpi_call = may_be_mpi ? mpi_call_name(function->symbol) : NULL;
    uint64_t key = mpi_call ? hash_string(0, mpi_call)
                            : hash_string(hash_string(function->address, base_name(module->path)),
                                          function->symbol);
    if (!mpi_call)
        key = hash_bytes(key, module->build_id, module->build_id_size);
    if (!map_get(&profile->function_numbers, key)) {
        ARRAY_PUSH(
            profile->functions,
            {.name = mpi_call ? pool_keep(&profile->strings, mpi_call)
                              : name_of(profile, module, function),
             .symbol = *function->symbol ? pool_keep(&profile->strings, function->symbol) : NULL,
             .module = pool_keep(&profile->strings, base_name(module->path)),
             .group = pool_add(&profile->group_names, mpi_call ? GROUP_MPI : group),
             .is_mpi_call = mpi_call,
             .waits_for_gpu = is_gpu_wait(function->symbol),
             .activity = mpi_call || equals(group, GROUP_MPI) ? ACTIVITY_MPI
                         : equals(group, GROUP_OPENMP)        ? ACTIVITY_OPENMP
                                                              : ACTIVITY_COMPUTING});
        map_put(&profile->function_numbers, key, profile->functions.count);
    }
    return (uint32_t)map_get(&profile->function_numbers, key) - 1;
}

uint32_t profile_line_of(struct profile *profile, uint32_t function, const struct node_frame *frame)
{
    uint64_t key =
        hash_string(hash_string(map_pair(function, frame->line), frame->file), frame->symbol ?: "");
    if (!map_get(&profile->line_numbers, key)) {
        ARRAY_PUSH(profile->lines,
                   {function,
                    frame->symbol ? profile_demangle(profile, frame->symbol, false) : NULL,
                    pool_keep(&profile->strings, frame->file), frame->line});
        map_put(&profile->line_numbers, key, profile->lines.count);
    }
    return (uint32_t)map_get(&profile->line_numbers, key) - 1;
}
