/* The capabilities that the broker found missing lately, for --json. */
#pragma once

#include "policy/util/lists.h"

void denials_add(size_t app, const char *capability);
uint64_t denials_count(void);
void denials_list(struct strings *out, size_t app, uint64_t after); /* that many had been counted */
