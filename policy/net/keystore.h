/* Java's own format for trusted certificates (JKS), which every version of Java reads. */
#pragma once

#include "policy/util/lists.h"

/* Adds a whole file to the empty `out`. Each certificate is the base64 of its DER, in any number of
 * lines; one that is not is left out. The password is Java's usual one, "changeit". */
void keystore_write(struct text *out, const struct strings *certificates);
