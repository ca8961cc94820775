#include "agent/exact/dispatch.h"

#include "agent/exact/image.h"
#include "agent/exact/regions.h"
#include "agent/exact/support.h"
#include "agent/exact/switch.h"
#include "agent/exact/system_calls.h"
#include "agent/exact/translate.h"

static void go_native(struct thread *thread, uint64_t address, enum exact_gap_reason reason)
{
    struct region region = {0};
    regions_find(address, &region);
    const struct exact_mapping *mapping = &image->mappings[region.mapping];
    launch_note_gap(reason, 0, address, address - mapping->start + mapping->file_offset,
                    image->paths + mapping->path);
    signals_hold();
    if (threads_in_use() > 1) {
        blocks_check_all();
    } else {
        image_release();
        release_tables();
    }
    thread->resume = address;
    engine_unlock();
    thread_make_current(NULL);
}

/* `exit` is the branch that leads there, if there is one to link. */
static bool find_way(struct thread *thread, uint64_t address, bool with_pad, struct exit *exit)
{
    static struct block block;
    engine_lock();
    struct translation *found = translation_find(address, with_pad);
    if (!found || (exit && !exit_link(exit, found))) {
        bool goes_back = exit && exit->from->native_end - 1 - address < PAGE;
        int result = block_read(address, goes_back, &block);
        if (result == BLOCK_NOT_EXECUTABLE) {
            engine_unlock();
            thread->resume = thread->stray = address;
            return true;
        }
        /* A target that is out of reach gets a second translation beside the branch. */
        if (result == GAP_NONE)
            found = translate(&block, with_pad, found ? exit->from->arena : -1);
        if (result != GAP_NONE || !found) {
            go_native(thread, address, result ?: GAP_NO_ROOM);
            return false;
        }
        if (exit)
            exit_link(exit, found);
    }
    engine_unlock();
    thread->resume = (uintptr_t)found->body;
    return true;
}

bool dispatch_to(struct thread *thread, uint64_t address)
{
    return find_way(thread, address, false, NULL);
}

static _Noreturn void leave(struct thread *thread, bool translated)
{
    if (translated)
        switch_leave();
    switch_leave_for_good(thread);
}

void dispatch_and_leave(struct thread *thread, uint64_t address)
{
    leave(thread, dispatch_to(thread, address));
}

void dispatch_leave_at_system_call(struct thread *thread, enum exact_gap_reason reason)
{
    go_native(thread, exit_numbered((uint32_t)thread->exit)->target - SYSTEM_CALL_LENGTH, reason);
    leave(thread, false);
}

void dispatch(struct thread *thread)
{
    if (thread->exit == EXIT_INDIRECT) {
        uint64_t target = thread->registers[RAX];
        thread->registers[RAX] = thread->saved_rax;
        thread->registers[RCX] = thread->saved_rcx;
        leave(thread, find_way(thread, target, true, NULL));
    }
    struct exit *exit = exit_numbered((uint32_t)thread->exit);
    switch (exit->kind) {
    case EXIT_SYSTEM_CALL:
        system_call(thread, (uintptr_t)exit->branch);
        break;
    case EXIT_CODE_CHANGED:
        engine_lock();
        translation_withdraw(exit->from);
        engine_unlock();
        leave(thread, find_way(thread, exit->target, exit->from->pad, NULL));
    case EXIT_BRANCH:
        leave(thread, find_way(thread, exit->target, false, exit));
    }
}
