/* Audit events: one JSON line on stderr in Berth's form, and one in the --audit-log file.
 *
 *     struct event event;
 *     json_number(audit_begin(&event, "app_exited", name), "status", 0);
 *     audit_end(&event);
 */
#pragma once

#include "policy/util/json.h"

#define BOOT_ID_SIZE 37

struct event {
    const char *source, *name, *app;
    bool is_exempt;        /* from the limit on its rate, since no app can cause it */
    bool is_only_for_file; /* Berth's readers of stderr do not expect it. */
    bool has_twin;         /* Another event says the same, so a person is not shown this one. */
    struct text text;
    struct json json;
};

/* Until this is called there are no events. `file` is -1 or open for appending. */
void audit_open(const char *boot_id, int file, bool on_stderr);

/* Otherwise an app's events of one kind are left out past the allowance of rate.h, and counted. */
void audit_keep_all(bool keeps_all);
bool audit_keeps_all(void);

/* For lines that an app causes and that are no events. Returns whether one may be printed. */
bool audit_admit(const char *app, const char *kind);

/* If an earlier run left part of a line in the file, the next event starts a new one. */
void audit_resume(const char *path);

const char *audit_boot_id(void);
int audit_file(void);
bool audit_is_on_stderr(void);
void audit_leave_stderr(void); /* Later events go only to the file. */

/* `name` must be static, and `app` may be NULL. The caller adds its fields to what these return. */
struct json *audit_begin(struct event *event, const char *name, const char *app);

/* With a `source`, stderr gets "[source] {...}", with no boot id or time. */
struct json *audit_begin_from(struct event *event, const char *source, const char *name,
                              const char *app);

/* Like audit_begin(), for the events that Berth's readers expect of another source. */
struct json *audit_begin_as(struct event *event, const char *source, const char *name,
                            const char *app);
void audit_end(struct event *event);
