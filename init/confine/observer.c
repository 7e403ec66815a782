#include "init/confine/observer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>

#include "init/confine/landlock.h"
#include "init/os/filter.h"

int observer_confine(const struct boundary *boundary, bool reads_files)
{
    AUTO_CLOSE int null = open("/dev/null", O_PATH | O_CLOEXEC);
    struct ruleset ruleset = { .fd = -1 };
    int r = identity_assume(&boundary->identity);

    if (r == 0 && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        r = -errno;
    if (r == 0)
        r = landlock_create(&ruleset, boundary->abi, FS_WRITE | (reads_files ? 0 : FS_READ_FILE),
                            0);
    if (r == 0 && null >= 0)
        r = landlock_allow_fd(&ruleset, null, FS_WRITE_FILE);
    if (r == 0)
        r = landlock_enforce(&ruleset);
    close_fd(&ruleset.fd);
    return r < 0 ? r : filter_load_set(FILTER_BIT(OFFLINE) | FILTER_BIT(FORK) | FILTER_REFUSALS, 0);
}
