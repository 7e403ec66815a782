/* A boundary in sentences for whoever works inside it, such as a model. */
#pragma once

#include "init/explain/view.h"

/* Adds a line for each topic. */
void describe_in_words(struct strings *out, const struct sandbox_view *view);
