/* The kinds of capability that lead to one of Berth's daemons, or to another app. */
#pragma once

#include "policy/policy.h"

extern const struct kind kind_browser, kind_terminal, kind_peer, kind_invoke;

extern const struct right display_rights[];
