/* How translations are found, joined to each other and withdrawn. Other threads run them all the
 * while, so every change is one store. All of this needs the engine's lock. */
#pragma once

#include "agent/exact/emit.h"

struct translation {
    uint64_t native, native_end;
    uint8_t *body;
    /* The way in for indirect branches, which checks the target, or NULL. */
    uint8_t *pad;
    int arena;
    bool withdrawn;
    struct translation *next_by_address, *next_by_page;
    struct exit *links; /* the exits that are joined to it */
};

enum exit_kind { EXIT_BRANCH, EXIT_SYSTEM_CALL, EXIT_CODE_CHANGED };

/* A way from a translation back into the engine. */
struct exit {
    uint64_t target;
    uint8_t *branch; /* the displacement that leads to the stub, or the syscall instruction */
    uint8_t *stub;
    struct translation *from;
    struct exit *next_link;
    enum exit_kind kind;
};

bool link_start(void);

/* Room is checked for a whole block at once. */
bool link_has_room(void);
struct translation *translation_new(void);
struct exit *exit_new(struct translation *from, enum exit_kind kind, uint64_t target);
/* Needs no lock. */
struct exit *exit_numbered(uint32_t number);

void emit_exit_stub(struct emitter *emitter, struct exit *exit);
/* Goes to the address in rax. Both rax and rcx must be saved. */
void emit_indirect_branch(struct emitter *emitter);
void emit_pad(struct emitter *emitter, struct translation *translation);

void translation_publish(struct translation *translation);
struct translation *translation_find(uint64_t address, bool with_pad);
/* Gives false if the target is out of the branch's reach. */
bool exit_link(struct exit *exit, struct translation *target);

/* A thread that is inside goes on to the next exit. No thread gets in again. */
void translation_withdraw(struct translation *translation);
void translations_withdraw(uint64_t start, uint64_t end);
