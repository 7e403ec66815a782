/* A boundary in words, and as data. */
#pragma once

#include "init/explain/answer.h"

/* Sentences for whoever works inside it, such as a model. Each is one line of the result. */
void describe_in_words(struct strings *out, const struct sandbox_view *view);

void describe_as_json(struct json *json, const struct sandbox_view *view);
