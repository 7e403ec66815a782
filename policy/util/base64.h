/* Base64 as in RFC 4648, with padding. Both functions append to `out`. */
#pragma once

#include "policy/util/text.h"

void base64_encode(struct text *out, const struct text *plain);
bool base64_decode(struct text *out,
                   const char *encoded); /* False, adding nothing, if malformed. */
