/* Used at build time. The kernel compiles a filter at every start, in a time that grows with its
 * length, and a third of what libseccomp writes for our rules does nothing. */
#pragma once

#include <linux/filter.h>
#include <stddef.h>

/* Takes out instructions, so that each call gets the same answer. Returns the new length. */
size_t filter_shrink(struct sock_filter *code, size_t length);
