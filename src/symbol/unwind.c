#include "symbol/unwind.h"

#include <string.h>

#ifdef __aarch64__
/* Above these bits a return address may carry a signature. */
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#else
#define CODE_ADDRESS_MASK UINT64_MAX
#endif

const struct unwind_rule unwind_frame_pointer_rule = {
    .kind = UNWIND_GUESS,
    .cfa = {.base = REGISTER_FP, .offset = 16},
    .count = 2,
    .restored = {{.target = REGISTER_FP, .base = UNWIND_BASE_CFA, .offset = -16, .load = true},
                 {.target = REGISTER_RETURN, .base = UNWIND_BASE_CFA, .offset = -8, .load = true}},
};

static bool evaluate(const struct unwind_value *value, const struct registers *registers,
                     uint64_t cfa, const struct stack_copy *stack, uint64_t *result)
{
    uint64_t sum = (value->base == UNWIND_BASE_CFA ? cfa : registers->values[value->base]) +
                   (uint64_t)value->offset;
    if (!value->load) {
        *result = sum;
        return true;
    }
    if (stack->size < sizeof sum || sum - stack->address > stack->size - sizeof sum)
        return false;
    memcpy(result, stack->bytes + (sum - stack->address), sizeof sum);
    return true;
}

enum unwind_result unwind_step(const struct unwind_rule *rule, const struct stack_copy *stack,
                               struct registers *registers)
{
    bool guess = rule->kind == UNWIND_GUESS;
    if (rule->kind == UNWIND_OUTERMOST)
        return UNWIND_COMPLETE;
    enum unwind_result out_of_reach = guess ? UNWIND_FAILED : UNWIND_TRUNCATED;
    uint64_t cfa;
    if (!evaluate(&rule->cfa, registers, 0, stack, &cfa))
        return out_of_reach;

    struct registers caller = *registers;
    caller.values[REGISTER_SP] = cfa;
    for (uint32_t i = 0; i < rule->count; i++) {
        const struct unwind_value *value = &rule->restored[i];
        /* Tables still list a register that an epilogue has popped. It keeps its value. */
        if (!evaluate(value, registers, cfa, stack, &caller.values[value->target]) &&
            value->target == REGISTER_RETURN)
            return out_of_reach;
    }
    caller.values[REGISTER_PC] = caller.values[REGISTER_RETURN] & CODE_ADDRESS_MASK;
    if (!caller.values[REGISTER_PC])
        return guess ? UNWIND_FAILED : UNWIND_COMPLETE;

    uint64_t stack_pointer = registers->values[REGISTER_SP];
    bool stuck =
        cfa == stack_pointer && caller.values[REGISTER_PC] == registers->values[REGISTER_PC];
    if (rule->kind != UNWIND_SIGNAL && (cfa < stack_pointer || stuck))
        return UNWIND_FAILED;
    *registers = caller;
    return UNWIND_STEPPED;
}
