#include "init/os/tmpfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/util/file.h"

static int open_and_unlink(const char *folder)
{
    AUTO_FREE char *path = path_join(folder, ".agent-init.XXXXXX");
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);

    return fd < 0 || unlink(path) < 0 ? -1 : take_fd(&fd);
}

int tmpfile_open(const char *folder, uid_t owner)
{
    AUTO_CLOSE int fd = open(folder, O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);

    /* As on a container's overlay before Linux 6.10; or an outer agent-init has yielded to us. */
    if (fd < 0 && (errno == EOPNOTSUPP || errno == ENOSYS))
        fd = open_and_unlink(folder);
    return fd < 0 || fchown(fd, owner, (gid_t)-1) < 0 ? -errno : take_fd(&fd);
}
