/* Signals arrive on a descriptor. Each function refuses if it fails. */
#pragma once

#include <signal.h>
#include <sys/wait.h>

#define EXIT_TIMED_OUT      124
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND      127

void signals_block(void); /* first of all: from here on they wait for the loop */
int signals_open(void);
void signals_reset(void); /* in a child, before exec */

/* In set-up: exits as the signal would have, if TERM or INT is waiting. */
void signals_check_interrupt(void);

static inline int exit_code_of(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
