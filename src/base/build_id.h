/* Inline, so that code loaded into a job can use it without linking anything. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The kernel reports no longer ones. */
#define BUILD_ID_LIMIT 20

struct build_id {
    uint8_t size; /* 0: none */
    uint8_t bytes[BUILD_ID_LIMIT];
};

static inline struct build_id build_id_from(const uint8_t *bytes, size_t size)
{
    struct build_id id = {0};
    for (; size <= BUILD_ID_LIMIT && id.size < size; id.size++)
        id.bytes[id.size] = bytes[id.size];
    return id;
}

static inline bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return a->size == b->size && __builtin_memcmp(a->bytes, b->bytes, a->size) == 0;
}

/* Searches the content of a PT_NOTE segment. */
static inline struct build_id build_id_in_notes(const uint8_t *notes, size_t size)
{
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        __builtin_memcpy(&note, notes + at, sizeof note);
        size_t content = at + sizeof note + ((note.n_namesz + 3UL) & ~3UL);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            content + note.n_descsz <= size && notes[at + sizeof note] == 'G')
            return build_id_from(notes + content, note.n_descsz);
        at = content + ((note.n_descsz + 3UL) & ~3UL);
    }
    return (struct build_id){0};
}
