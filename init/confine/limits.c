#include "init/confine/limits.h"

#include <fcntl.h>
#include <linux/oom.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/os/census.h"
#include "init/os/cgroup.h"

/* The kernel adds a thousandth of all memory to a process's size for each point, and we may only
 * raise a score. Helpers are small and apps may be large, so most of the range is put between an
 * app and its commands. */
#define APP_SHARE_OF_RANGE 4

/* Inside another sandbox /proc is not writable, and the child keeps that sandbox's rank. */
static void rank(pid_t child, bool is_command)
{
    AUTO_FREE char *path = xformat("/proc/%d/oom_score_adj", child);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    char text[16] = "";

    if (fd < 0 || pread(fd, text, sizeof(text) - 1, 0) <= 0)
        return;
    long inherited = strtol(text, NULL, 10);
    long range = inherited > 0 ? OOM_SCORE_ADJ_MAX - inherited : OOM_SCORE_ADJ_MAX;
    dprintf(fd, "%ld", inherited + (is_command ? range : range / APP_SHARE_OF_RANGE));
}

int limits_impose(const struct limits *limits, pid_t child, bool is_command)
{
    if (limits->is_ranked && proc_is_own())
        rank(child, is_command);
    return limits->cgroup ? cgroup_write(limits->cgroup, "cgroup.procs", "%d", child) : 0;
}

void limits_coder(struct codec *codec, void *value)
{
    struct limits *limits = value;

    CODEC_NUMBER(codec, "cpu", limits->cpu, 0, HOLDER_COUNT - 1);
    CODEC_NUMBER(codec, "memory", limits->memory, 0, HOLDER_COUNT - 1);
    CODEC_NUMBER(codec, "pids", limits->pids, 0, HOLDER_COUNT - 1);
    codec_optional(codec, "cgroup", &limits->cgroup);
    CODEC_NUMBER(codec, "pidsMax", limits->pids_max, 0, INT64_MAX);
    CODEC_NUMBER(codec, "commandMemory", limits->command_memory, 0, INT64_MAX);
    codec_bool(codec, "ranked", &limits->is_ranked);
}
