/* Turns what a policy and the operator take away inside the write grants into the boundary's rules,
 * and chooses the means that holds them. Refuses the run if none does. */
#pragma once

#include "init/confine/boundary.h"

/* The paths are absolute, and the last segment of `readonly` and `hide` may be a pattern. */
struct protect_request {
    struct strings readonly, hide, sets;
    struct strings own_files;  /* the manifest and the policy file */
    const struct strings *env; /* which says where the user's git settings are */
};

/* Call once the write grants are known. */
void protect_plan(struct boundary *boundary, const struct protect_request *request);

/* Adds the write grants that hold the user's files, as against our own folders and devices. */
void protect_list_projects(struct strings *out, const struct boundary *boundary);

/* In the confined process: tries what the rules forbid. Returns 0 or a negative errno. */
int protect_prove(const struct protection *protection);
