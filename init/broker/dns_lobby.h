/* Any process can reach the DNS listener, so a connection waits here until its first packet has
 * shown, by a token, which app it is for. */
#pragma once

#include "init/broker/state.h"

void dns_lobby_admit(struct broker *broker, int fd); /* Takes over the socket. */
void dns_lobby_clear(struct broker *broker);
