#pragma once

#include "policy/text.h"

void base64_encode(struct text *out, const struct text *plain);
bool base64_decode(struct text *out, const char *encoded);
