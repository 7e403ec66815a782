/* Chooses what holds each limit on memory, CPU and processes, and says what nothing does. */
#pragma once

#include "init/os/cgroup.h"
#include "init/plan/runtime.h"

/* Berth's layout. */
#define CGROUP_BERTH   CGROUP_ROOT "/berth"
#define CGROUP_DAEMONS CGROUP_BERTH "/daemons"
#define CGROUP_APPS    CGROUP_BERTH "/apps"

/* NULL if the apps of this boot can have cgroups, or else why not. It only reads. */
const char *resources_cgroup_fault(const struct plan *plan);

/* Fills in each instance's limits, as far as can be told without making a cgroup. Refuses a
 * --memory that cannot be held. */
void resources_assign(struct runtime *runtime);

/* The same, given the controllers of the apps' groups, as in "cpu pids"; NULL for no groups. */
void resources_assign_with(struct runtime *runtime, const char *controllers);

void resources_warn(const struct runtime *runtime);
