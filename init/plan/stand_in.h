/* The value that an app holds in a credential's place. */
#pragma once

/* NULL, or why this value cannot be swapped, as a phrase that follows "the value". */
const char *credential_fault(const char *value);

/* Random, of the same length and with the same well-known prefix, since clients check both. The
 * caller frees it. */
char *stand_in_for(const char *value);
