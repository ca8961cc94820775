#include "random_code.h"

#include "base/hash.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define DEPTH_LIMIT 4
#define PUT(...) put((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))
/* The bytes end with a ModRM for [rip + d]. */
#define PUT_AT(target, ...) (PUT(__VA_ARGS__), land(gap(), target))

struct fault_site fault_sites[CODE_SIZE];
static uint64_t generator;
static uint8_t *at;

uint64_t random_next(void)
{
    return hash_mix(generator += 0x9e3779b97f4a7c15);
}

static uint8_t below(unsigned limit)
{
    return (uint8_t)(random_next() % limit);
}

static void put(const void *bytes, size_t size)
{
    at = mempcpy(at, bytes, size);
}

/* Room for a displacement. Gives its end. */
static uint8_t *gap(void)
{
    return at += sizeof(int32_t);
}

static void land(uint8_t *end, const void *target)
{
    int32_t distance = (int32_t)((const uint8_t *)target - end);
    memcpy(end - sizeof distance, &distance, sizeof distance);
}

static void put_constant(unsigned number, uint64_t value)
{
    PUT((uint8_t)(0x48 | number >> 3), (uint8_t)(0xb8 | (number & 7)));
    put(&value, sizeof value);
}

/* Those whose result depends only on the registers and on their memory operand. */
static bool is_repeatable(const ZydisDecodedInstruction *instruction)
{
    static const char categories[] =
        " ADOX_ADCX AES AVX AVX2 AVX512 BINARY BITBYTE BLEND BMI1 BMI2 BROADCAST CMOV COMPRESS "
        "CONVERT DATAXFER EXPAND FCMOV KMASK LOGICAL LOGICAL_FP LZCNT MMX NOP ROTATE SEMAPHORE "
        "SETCC SHIFT SSE VFMA WIDENOP X87_ALU ";
    static const char *const exceptions[] = {"mxcsr", "env", "save", "rstor", "cw", "wait"};
    char word[32] = " ";
    stpcpy(stpcpy(word + 1, ZydisCategoryGetString(instruction->meta.category)), " ");
    for (size_t i = 0; i < COUNT_OF(exceptions); i++)
        if (strstr(ZydisMnemonicGetString(instruction->mnemonic), exceptions[i]))
            return false;
    return instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_MVEX &&
           !(instruction->attributes & (ZYDIS_ATTRIB_HAS_SEGMENT | ZYDIS_ATTRIB_HAS_ADDRESSSIZE)) &&
           (strstr(categories, word) || instruction->mnemonic == ZYDIS_MNEMONIC_LEA ||
            instruction->mnemonic == ZYDIS_MNEMONIC_CMC ||
            instruction->mnemonic == ZYDIS_MNEMONIC_SAHF);
}

static bool is_safe(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);
        return class != ZYDIS_REGCLASS_SEGMENT && class != ZYDIS_REGCLASS_CONTROL &&
               class != ZYDIS_REGCLASS_DEBUG &&
               ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) !=
                   ZYDIS_REGISTER_RSP;
    }
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return true;
    bool in_red_zone = operand->mem.base == ZYDIS_REGISTER_RSP && !operand->mem.index &&
                       operand->mem.disp.value >= -128 &&
                       operand->mem.disp.value <= -(operand->size / 8);
    return instruction->meta.category != ZYDIS_CATEGORY_BITBYTE &&
           (in_red_zone || operand->mem.base == ZYDIS_REGISTER_RIP);
}

static void draw_bytes(uint8_t bytes[32])
{
    static const uint8_t prefixes[] = {0x66, 0xf2, 0xf3, 0xf0};
    for (int i = 0; i < 32; i++)
        bytes[i] = below(256);
    uint8_t kind = below(8), *next = bytes;
    if (kind == 7) {
        next[0] = 0x62;
        next[1] = (uint8_t)((next[1] & 0xf0) | (1 + below(3)));
        next[2] |= 4;
    } else if (kind == 6) {
        next[0] = 0xc4;
        next[1] = (uint8_t)((next[1] & 0xe0) | (1 + below(3)));
    } else {
        if (!below(3))
            *next++ = prefixes[below(sizeof prefixes)];
        if (below(2))
            *next++ = 0x40 | below(16);
        if (kind >= 4)
            *next = 0x0f;
    }
}

static bool try_instruction(void)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint8_t bytes[32];
    draw_bytes(bytes);
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, sizeof bytes, &instruction)))
        return false;
    uint8_t *modrm = bytes + instruction.raw.modrm.offset, form = below(4);
    if (instruction.attributes & ZYDIS_ATTRIB_HAS_MODRM) {
        *modrm = (*modrm & 0x38) | (form == 0 ? 0x05 : form == 1 ? 0x44 : 0xc0 | below(8));
        modrm[1] = form == 1 ? 0x24 : modrm[1];
    }
    if (ZYAN_FAILED(
            ZydisDecoderDecodeFull(&decoder, bytes, sizeof bytes, &instruction, operands)) ||
        !is_repeatable(&instruction))
        return false;
    for (int i = 0; i < instruction.operand_count; i++)
        if (!is_safe(&instruction, &operands[i]))
            return false;
    if (instruction.raw.disp.size == 32) {
        const uint8_t *target =
            below(40) ? data_pages[below(3)] + 64 * below(DATA_SIZE / 64) : GUARD;
        int32_t distance = (int32_t)(target - (at + instruction.length));
        memcpy(bytes + instruction.raw.disp.offset, &distance, sizeof distance);
    }
    fault_sites[at - CODE] = (struct fault_site){
        instruction.length, instruction.cpu_flags && instruction.cpu_flags->modified};
    put(bytes, instruction.length);
    return true;
}

static void put_items(int depth);

static void put_skip(int depth)
{
    uint8_t kind = below(8);
    if (kind == 0)
        PUT(0xe0 | below(4), 2, 0xeb, 5, 0xe9); /* loopne, loope, loop or jrcxz to a jump */
    else if (kind == 1)
        PUT(0xe9);
    else
        PUT(0x0f, 0x80 | below(16));
    uint8_t *branch = gap();
    put_items(depth);
    land(branch, at);
}

static void put_loop(int depth)
{
    PUT(0x6a, 1 + below(depth > 2 ? 6 : 20));       /* push */
    PUT_AT(&STATE->loop_counts[depth], 0x8f, 0x05); /* pop */
    uint8_t *start = at;
    put_items(below(2) ? DEPTH_LIMIT : depth);
    PUT_AT(&STATE->loop_counts[depth], 0xff, 0x0d); /* dec */
    PUT_AT(start, 0x0f, 0x85);
}

/* A call or a jump, through a register or through memory. Gives the gap for its target. */
static uint8_t *put_indirect(uint8_t operation)
{
    uint8_t number = below(16), form = below(3);
    number = number == 4 ? 5 : number;
    uint8_t low = number & 7, rex = (uint8_t)(0x48 | number >> 3 << 2);
    PUT(rex, 0x8d, (uint8_t)(low << 3 | 5)); /* lea */
    uint8_t *target = gap(), *slot = data_pages[below(3)];
    if (form == 0) {
        PUT(0x40 | number >> 3, 0xff, 0xc0 | operation | low);
    } else if (form == 1) {
        PUT_AT(slot, rex, 0x89, (uint8_t)(low << 3 | 5));
        PUT_AT(slot, 0xff, operation | 5);
    } else {
        PUT(rex, 0x89, (uint8_t)(0x44 | low << 3), 0x24, 0xf0); /* to [rsp - 16] */
        PUT(0xff, 0x44 | operation, 0x24, 0xf0);
    }
    return target;
}

static void put_call(int depth)
{
    bool has_argument = !below(4);
    if (has_argument)
        PUT(0x50);
    uint8_t *call = below(2) ? put_indirect(2 << 3) : (PUT(0xe8), gap());
    uint8_t *over = below(2) ? put_indirect(4 << 3) : (PUT(0xe9), gap());
    land(call, at);
    put_items(depth);
    if (has_argument)
        PUT(0xc2, 8, 0);
    else
        PUT(0xc3);
    land(over, at);
}

static void put_string_instruction(void)
{
    static const uint8_t opcodes[] = {0xa4, 0xa6, 0xaa, 0xac, 0xae};
    uint8_t opcode = opcodes[below(sizeof opcodes)];
    put_constant(1, below(40));
    put_constant(6, (uintptr_t)data_pages[below(3)] + below(256));
    put_constant(7, (uintptr_t)data_pages[below(3)] + below(256));
    PUT(opcode & 2 && opcode & 4 && below(2) ? 0xf2 : 0xf3, opcode | below(2));
}

static void put_items(int depth)
{
    for (int count = 1 + below(depth ? 6 : 60); count > 0 && at < CODE + CODE_SIZE / 2; count--) {
        uint8_t kind = depth < DEPTH_LIMIT ? below(24) : UINT8_MAX;
        if (kind < 3) {
            put_skip(depth + 1);
        } else if (kind < 5) {
            put_loop(depth + 1);
        } else if (kind < 7) {
            put_call(depth + 1);
        } else if (kind == 7) {
            put_string_instruction();
        } else if (kind == 8) {
            put_constant(0, 100000); /* no such system call */
            PUT(0x0f, 0x05);
        } else {
            while (!try_instruction())
                continue;
        }
    }
}

void random_code_write(uint64_t seed)
{
    generator = seed;
    at = CODE;
    memset(fault_sites, 0, sizeof fault_sites);
    PUT_AT(&STATE->callers_stack, 0x48, 0x89, 0x25);
    put_constant(4, (uintptr_t)(STATE->stack + sizeof STATE->stack));
    PUT(0x50, 0x31, 0xd2);                                    /* push rax; xor edx, edx */
    PUT_AT(STATE->vectors_in, 0x0f, 0xae, 0x2d);              /* xrstor */
    PUT(0x68, below(256) & 0xd5, below(256) & 8, 0, 0, 0x9d); /* push; popf */
    for (unsigned number = 0; number < 16; number++)
        if (number != 4)
            put_constant(number, random_next() >> below(64));
    put_items(0);
    for (unsigned number = 0; number < 16; number++)
        PUT_AT(&STATE->registers[number], (uint8_t)(0x48 | number >> 3 << 2), 0x89,
               (uint8_t)((number & 7) << 3 | 5));
    PUT_AT(&STATE->flags, 0x9c, 0x8f, 0x05);      /* pushf; pop */
    PUT(0x58, 0x31, 0xd2);                        /* pop rax; xor edx, edx */
    PUT_AT(STATE->vectors_out, 0x0f, 0xae, 0x25); /* xsave */
    PUT_AT(&STATE->callers_stack, 0x48, 0x8b, 0x25);
    PUT(0xdb, 0xe3, 0xc3); /* fninit; ret */
}
