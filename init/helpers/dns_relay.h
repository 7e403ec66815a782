/* Carries the app's lookups to a broker outside the container: packets on one side, DNS over TCP on
 * the other. It reads none of them. */
#pragma once

#include "init/helpers/helper.h"

void dns_relay_start(struct helper *helper, int listener, const char *remote, const char *token);
