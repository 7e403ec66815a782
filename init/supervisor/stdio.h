/* Our own stdin, stdout and stderr, as the apps are to find them. */
#pragma once

#include <sys/types.h>

void stdio_fill(void); /* Opens any that is closed. */

/* Opening /dev/stdout is a fresh open, checked against the owner of the pipe, terminal or file,
 * which is root. Making the app the owner would let it read the pipe too, and with it its siblings'
 * output, so its group gets just the one right, until we exit. */
void stdio_share(int fd, gid_t group, mode_t group_rights);
void stdio_restore(void);

/* Lets go of a pipe or socket, so that its other end learns when the app closes it. */
void stdio_release(int fd);
