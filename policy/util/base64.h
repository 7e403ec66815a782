#pragma once

#include "policy/util/text.h"

void base64_encode(struct text *out, const struct text *plain);
bool base64_decode(struct text *out, const char *encoded);
