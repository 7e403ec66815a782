/* Checks on nodes that report what they find. The expect_ functions take NULL for an absent value
 * and answer false without a word, so an optional field needs no test of its own. */
#pragma once

#include "policy/util/node.h"

#define ENTRIES_MAX 4096

/* node_get(), but absence is an error whose fix is to add `example`. */
const struct node *require_key(const struct node *map, const char *key, const char *example,
                               struct diags *diags);

bool expect_type(const struct node *node, enum node_type type, struct diags *diags);
bool expect_entries(const struct node *node, struct diags *diags); /* a list within ENTRIES_MAX */
bool expect_true(const struct node *node, struct diags *diags);    /* a boolean, and set */
bool expect_integer(const struct node *node, int64_t min, int64_t max, struct diags *diags);
bool expect_duration(const struct node *node, double *seconds, struct diags *diags);

/* Returns the index of the value in the NULL-ended `words`, or -1. */
int expect_word(const struct node *node, const char *const *words, struct diags *diags);

/* Checks a list of strings and adds them to `out`, which may be NULL. `vet`, if given, returns
 * what is wrong with one, or NULL; `fix` is then the advice. */
void expect_strings(const struct node *list, struct strings *out, const char *(*vet)(const char *),
                    const char *fix, struct diags *diags);
void expect_variables(const struct node *list, struct strings *out, struct diags *diags);

/* Characters that come with pasted text, and lines that YAML joins, make a path or pattern match
 * nothing. This looks at all that is below `node`, but for messages. */
void warn_of_slips(const struct node *node, struct diags *diags);

/* An unknown key is an error. */
void reject_unknown_keys(const struct node *map, const char *const *known, struct diags *diags);

/* An unknown key is valid, but one that looks like a slip gets a warning. */
void warn_of_misspelt_keys(const struct node *map, const char *const *known, struct diags *diags);
