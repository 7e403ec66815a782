#include "init/confine/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/log/refuse.h"
#include "policy/util/file.h"

void walk_refuse_link(const struct walk *walk, const char *purpose, const char *path)
{
    if (walk->link)
        refuse(xformat("remove %s, or name the real path", walk->link),
               "%s %s goes through the symbolic link %s, which an app could have left there",
               purpose, path, walk->link);
}

int walk_open_output(const char *path, int flags, const struct trust *trust, const char *purpose,
                     char **real)
{
    AUTO_FREE char *absolute = path_absolute(path);
    AUTO_WALK struct walk file, folder;
    struct stat status;

    walk_open(&file, absolute, trust);
    walk_refuse_link(&file, purpose, path);
    AUTO_FREE char *parent = path_parent(file.real);
    int r = walk_open(&folder, parent, trust);
    int fd = r < 0 ? -1
                   : openat(folder.fd, path_leaf(file.real),
                            flags | O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &status) < 0)
        refuse("name a file in a folder that exists and can be written", "cannot open %s %s: %s",
               purpose, path, strerror(r < 0 ? -r : errno));
    if (!S_ISREG(status.st_mode) || status.st_nlink != 1)
        refuse("name a file of its own", "%s %s is not a regular file with one name", purpose,
               path);
    *real = xstrdup(file.real);
    return fd;
}

int walk_follow(struct walk *out, const char *path)
{
    AUTO_FREE char *absolute = path_absolute(path);

    return walk_open(out, absolute, NULL);
}

char *walk_resolve(const char *path)
{
    AUTO_WALK struct walk result;

    walk_follow(&result, path);
    return xstrdup(result.real);
}

char *path_absolute(const char *path)
{
    AUTO_FREE char *folder = path[0] == '/' ? xstrdup("/") : getcwd(NULL, 0);

    if (!folder)
        refuse("start in a folder that exists", "cannot find the current folder: %s",
               strerror(errno));
    return streq(path, ".") ? xstrdup(folder) : path_join(folder, path);
}
