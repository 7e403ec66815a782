/* Our words on stderr. Apps share it and nobody may be reading it, so a write never blocks for
 * long: lines wait in a bounded backlog, and those that do not fit are counted. Every line is made
 * safe for a terminal, whatever went into it. */
#pragma once

#include <ev.h>

#include "policy/util/diag.h"

enum log_format {
    LOG_BERTH,
    LOG_TEXT,
    LOG_TEXT_IN_COLOUR,
};

/* With `quiet`, only warnings and errors are printed. */
void log_open(bool quiet);

/* In a helper, whose stderr is the log_fd() of init. */
void log_inherit(bool quiet);
int log_fd(void);

void log_set_format(enum log_format format);
enum log_format log_format(void);
bool log_wants_colour(int fd); /* Whether it is a terminal, and NO_COLOR and TERM allow. */

/* From now on nothing waits, and `loop` writes the backlog. NULL undoes that. */
void log_attach(struct ev_loop *loop);
void log_forked(void); /* The backlog is the parent's to write. */
void log_drain(void);  /* before exit or exec */

/* Calls `summarise` once: in two seconds if there is a loop, and before an exit at the latest. */
void log_later(void (*summarise)(void));

/* Prints "[source] text". These are the routine lines of Berth's form, and of no other. */
void log_from(const char *source, const char *format, ...) PRINTF(2, 3);
void log_vfrom(const char *source, const char *format, va_list args) PRINTF(2, 0);

void log_info(const char *format, ...) PRINTF(1, 2);

/* `fix` may be NULL. */
void log_warning(const char *fix, const char *format, ...) PRINTF(2, 3);
void log_error(const char *fix, const char *format, ...) PRINTF(2, 3);
void log_diags(const struct diags *diags);

/* Whole lines that are safe already. */
void log_raw(const struct text *lines);
