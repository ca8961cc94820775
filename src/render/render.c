#include "render/render.h"

const struct renderer *const all_renderers[] = {&text_renderer, &json_renderer, &csv_renderer,
                                                &folded_renderer, NULL};

const struct row_renderer *const all_row_renderers[] = {&csv_row_renderer, &json_row_renderer,
                                                        &text_row_renderer, NULL};
