/* Secrets files, and stand-ins for the values that an app must never see. */
#pragma once

#include "init/plan/runtime.h"

struct secrets {
    struct app_credentials credentials[APPS_MAX]; /* one for each app */
    char *ca_key;                                 /* or NULL */
    struct secrets_file *files;
    size_t file_count;
};

void plan_shared_secrets(struct plan *plan); /* before plan_begin() */
void plan_app_secrets(struct plan *plan);    /* Fills each app's environment. */
void plan_stand_ins(struct plan *plan);      /* Takes the real values out of it again. */

/* Refuses if an app could read a real value in a file. */
void secrets_check_files(const struct runtime *runtime);
void secrets_forget(const struct plan *plan);

/* Start from zero. */
struct reload {
    struct strings entries[APPS_MAX]; /* "NAME=value", as each app's files now have them */
    struct strings readable;          /* the entries of those that an app could read */
    struct strings changed;           /* for the caller to fill */
    struct text refusal;
};

/* Reads the files again. Returns false, with `refusal` set, if any of it could not be used. */
bool secrets_reload(struct reload *reload, const struct runtime *runtime);
void reload_free(struct reload *reload);
