/* JSON into nodes. */
#pragma once

#include "policy/util/node.h"

/* Returns a tree for the caller to free, or NULL having said why. A tree may come with errors too
 * (duplicate keys, say), so that its reader can go on to report the rest. */
struct node *node_parse_json(const struct text *source, struct diags *diags);

/* For what is only shown or counted. It reads \u0000, which no C string can hold, as U+FFFD. */
struct node *node_parse_json_with_nuls(const struct text *source, struct diags *diags);
