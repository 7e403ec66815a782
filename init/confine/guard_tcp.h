/* An app's TCP sockets. Each is bound to the loopback device, and we keep a copy until it is first
 * used, so that connect() can be turned to the broker with its options and epoll entries intact.
 *
 * What the app wrote as the address only chooses between the kernel's own judgement, the broker,
 * and a loopback port behind the fence. So changing it under our eyes gains nothing. */
#pragma once

#include "init/confine/boundary.h"
#include "init/confine/socket_call.h"
#include "init/confine/traps.h"

struct guard_tcp;

/* It borrows `boundary`, and lives as long as the process. */
struct guard_tcp *guard_tcp_new(struct ev_loop *loop, const struct boundary *boundary);

/* Answers socket(). Returns a negative errno if it has not. */
int guard_tcp_supply(struct guard_tcp *guard, struct socket_call *caller);

/* For any other call: on a marked TCP socket, and from a thread that we cannot see into. */
enum trap_result guard_tcp_handle(struct guard_tcp *guard, struct socket_call *caller);
enum trap_result guard_tcp_handle_blind(struct guard_tcp *guard, struct socket_call *caller);
