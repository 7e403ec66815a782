/* Job control for a booted app. The app's process group takes the foreground, so Ctrl-C and a
 * resize reach it once, straight from the terminal. SIGTTOU is blocked throughout, so a background
 * process can move the foreground. */
#pragma once

#include <sys/types.h>

void terminal_find(void);
void terminal_claim(void); /* in the child */
void terminal_on_stop(pid_t app, int signal);
void terminal_release(void);
