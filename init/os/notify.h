/* Answering a system call that seccomp has trapped, and looking at the thread that made it. Failure
 * is a negative errno. What is read of the thread is only a hint: another may change it at once. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

int notify_receive(int listener, struct seccomp_notif *out);
void notify_prefer_same_core(int listener); /* only a matter of speed, from Linux 6.6 */

void notify_answer(int listener, uint64_t id, long result); /* a value, or a negative errno */
void notify_continue(int listener, uint64_t id);            /* The kernel judges the call. */

/* Whether the thread still waits, so that its id has not been reused since the call. */
bool notify_is_waiting(int listener, uint64_t id);

/* Each gives the caller a copy of `fd` as its descriptor `number`, or with -1 as its lowest free
 * one, and returns that. The first also makes it the call's result. */
int notify_return_fd(int listener, uint64_t id, int fd, int number, bool closes_on_exec);
int notify_install_fd(int listener, uint64_t id, int fd, int number, bool closes_on_exec);

/* The calling thread's memory, as a file to use with pread() and pwrite(). */
int notify_open_memory(int listener, const struct seccomp_notif *call, int flags);
