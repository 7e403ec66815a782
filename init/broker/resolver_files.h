/* What /etc/hosts and /etc/resolv.conf say now. Nothing here asks a name server. A file that is
 * missing or forbidden counts as empty, as it does for libc. Names are spelled as in struct host.
 */
#pragma once

#include "policy/net/host.h"
#include "policy/util/lists.h"

#define RESOLV_CONF "/etc/resolv.conf"

/* Adds the folders in which the broker must be able to read files. A Landlock rule on the files
 * themselves would not pass to their replacements. */
void resolver_folders(struct strings *out);

/* A number that grows whenever either file changes, or a negative errno if that cannot be told. */
int resolver_files_version(void);

void resolver_search_domains(struct strings *out);
void resolver_names_of(const struct address *address, struct strings *out);
