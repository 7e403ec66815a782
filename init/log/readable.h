/* Audit events as lines for a person, for --log-format text. Routine events have no line. */
#pragma once

#include "policy/util/node.h"

/* Appends the line for an event, without a line end and safe for a terminal. Returns false, having
 * added nothing, if the event is routine. */
bool readable_format(struct text *out, const struct node *event, bool in_colour);

/* Prints the line for an event that is given as JSON. One that this process has printed lately is
 * only counted, until readable_print_repeats(); it then returns true. */
bool readable_print(const struct text *json, bool in_colour);
void readable_print_repeats(void);

/* Prints them too, and forgets the lines. After a change of the policy, each is news again. */
void readable_start_over(void);
