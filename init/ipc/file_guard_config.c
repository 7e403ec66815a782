#include "init/ipc/file_guard_config.h"

#include <sys/syscall.h>

bool file_guard_takes(int number)
{
    /* clang-format off */
    static const int numbers[] = {
        SYS_openat, SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_unlinkat, SYS_renameat,
        SYS_renameat2, SYS_linkat, SYS_truncate, SYS_bind, SYS_execve, SYS_execveat,
        SYS_landlock_create_ruleset,
#ifdef SYS_open
        SYS_open, SYS_creat, SYS_mkdir, SYS_mknod, SYS_symlink, SYS_unlink, SYS_rmdir, SYS_rename,
        SYS_link,
#endif
    };
    /* clang-format on */

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] == number)
            return true;
    return false;
}

void file_guard_config_coder(struct codec *codec, void *value)
{
    struct file_guard_config *config = value;

    helper_config_coder(codec, &config->common);
    codec_string(codec, "app", &config->app);
    codec_optional(codec, "scratch", &config->scratch);
    codec_map(codec, "protection", protection_coder, &config->protection);
    CODEC_FD(codec, "ruleset", config->ruleset);
    CODEC_NUMBER(codec, "handledRights", config->handled_rights, 0, UINT32_MAX);
    CODEC_FD(codec, "link", config->link);
    CODEC_FD(codec, "calls", config->calls);
    CODEC_NUMBER(codec, "appPid", config->app_pid, 1, INT32_MAX);
}
