#pragma once

#include "policy/util/text.h"

/* Adds a sentence to a paragraph. */
void say(struct text *out, const char *format, ...) PRINTF(2, 3);
