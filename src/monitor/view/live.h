/* The view that redraws a terminal in place. */
#pragma once

#include "monitor/view/panels.h"

struct live_view {
    int width, height;
    struct order order;
    int scroll; /* lines above the screen */
};

/* Appends the control codes and text of a whole frame. */
void live_append(struct live_view *view, const struct snapshot *snapshot, struct text *out);
/* Acts on what was typed. False if that asks to quit. */
bool live_press(struct live_view *view, const struct snapshot *snapshot, const char *keys);
