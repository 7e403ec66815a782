/* Whether a boundary allows one request, what decides that, and what would change it. */
#pragma once

#include "init/explain/answer_builder.h"

/* `request` is a capability, or "exec:", or a rule's subject, a colon and what it would match.
 * Returns NULL, or how the request is malformed. Free the answer either way. */
const char *answer_request(struct answer *out, const struct sandbox_view *view,
                           const char *request);
