/* JSON into nodes. */
#pragma once

#include "policy/util/node.h"

/* Returns a tree for the caller to free, or NULL having said why. A tree may come with errors too
 * (duplicate keys, say), so that its reader can go on to report the rest. */
struct node *node_parse_json(const struct text *source, struct diags *diags);
