/* What /proc says of a process, and our own descriptors. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The number after "KEY:" in /proc/PID/status, in this base; or a negative errno. */
long process_status(pid_t pid, const char *key, int base);

/* A descriptor's name in /proc, by which its file can be opened again or linked. */
struct fd_name {
    char text[sizeof("/proc/self/fd/-2147483648")];
};

struct fd_name fd_name(int fd);

/* Where one of our descriptors leads, for the caller to free; or NULL. */
char *process_fd_path(int fd);

/* Whether `pid` is `ancestor`, or descends from it. */
bool process_is_within(pid_t pid, pid_t ancestor);

void process_raise_file_limit(void); /* our own, as far as we may */
