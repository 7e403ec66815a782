/* A stand-in ends with a checksum, by which a later boot can tell one that was saved. Anyone can
 * compute it, so it serves only to explain a failure. */
#pragma once

#include <stddef.h>

/* Eight random characters, and six of checksum. */
#define STAND_IN_MARK_LENGTH 14

/* Rewrites the end of a run of random letters and digits, unless it is too short for a mark. */
void stand_in_mark(char *random, size_t length);

/* The first mark in `text` that ends a word, or NULL. */
const char *stand_in_find_mark(const char *text);
