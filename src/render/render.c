#include "render/render.h"

const struct renderer *const all_renderers[] = {&text_renderer, &json_renderer, &csv_renderer,
                                                &folded_renderer, NULL};
