/* A boundary as data, with its description in words among the keys. */
#pragma once

#include "init/explain/answer.h"
#include "init/explain/describe_words.h"

void describe_as_json(struct json *json, const struct sandbox_view *view);
