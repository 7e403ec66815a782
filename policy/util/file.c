#include "policy/util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int fd_read_all(int fd, size_t max, struct text *out)
{
    char chunk[4096];

    for (size_t total = 0;;) {
        ssize_t n = read(fd, chunk, sizeof(chunk));

        if (n < 0 && errno == EINTR)
            continue;
        if (n <= 0)
            return n < 0 ? -errno : 0;
        total += (size_t)n;
        if (total > max)
            return -EFBIG;
        text_add(out, chunk, (size_t)n);
    }
}

int fd_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t n = write(fd, (const char *)bytes + done, length - done);

        if (n < 0 && errno != EINTR)
            return -errno;
        done += n > 0 ? (size_t)n : 0;
    }
    return 0;
}

int file_read(const char *path, size_t max, struct text *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
    return fd_read_all(fd, max, out);
}

bool source_check(struct text *source, struct diags *diags)
{
    unsigned line = 1;

    if (starts_with(text_string(source), "\xff\xfe") ||
        starts_with(text_string(source), "\xfe\xff")) {
        diag_error(diags, 1, "", "the file is UTF-16");
        diag_fix(diags, "save it as UTF-8");
        return false;
    }
    if (starts_with(text_string(source), "\xef\xbb\xbf"))
        text_drop(source, 3);
    for (size_t at = 0, size; at < source->length; at += size) {
        uint32_t character = 0;

        size = utf8_decode(source->data + at, source->length - at, &character);
        if (character == 0) {
            diag_error(diags, line, "", size ? "the file has a NUL byte" : "the file is not UTF-8");
            diag_fix(diags, size ? "remove it" : "save it as UTF-8");
            return false;
        }
        line += character == '\n';
    }
    return true;
}

bool file_read_source(const char *path, struct text *out, struct diags *diags)
{
    int r = file_read(path, FILE_SIZE_MAX, out);

    diags->file = path;
    if (r == 0)
        return source_check(out, diags);
    if (r == -EFBIG) {
        diag_error(diags, 0, "", "the file is larger than the limit of 1 MiB");
        diag_fix(diags, "shorten it");
    } else {
        diag_error(diags, 0, "", "cannot read it: %s",
                   r == -EINVAL ? "not a regular file" : strerror(-r));
        diag_fix(diags, "check the path, and that uid %u may read it", geteuid());
    }
    return false;
}

int file_replace(const char *path, const struct text *contents, mode_t mode, uid_t uid, gid_t gid)
{
    AUTO_FREE char *temporary = xformat("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC);

    if (fd < 0)
        return -errno;
    int r = fd_write_all(fd, contents->data, contents->length);
    if (r == 0 && (fchown(fd, uid, gid) < 0 || fchmod(fd, mode) < 0))
        r = -errno;
    if (close(fd) < 0 && r == 0)
        r = -errno;
    if (r == 0 && rename(temporary, path) < 0)
        r = -errno;
    if (r < 0)
        unlink(temporary);
    return r;
}

bool path_within(const char *path, const char *root)
{
    size_t length = strlen(root);

    if (streq(root, "/"))
        return path[0] == '/';
    return strncmp(path, root, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

bool paths_cover(const struct strings *sorted, const char *path)
{
    AUTO_FREE char *ancestor = xstrdup(path);

    for (char *slash; !strings_has_sorted(sorted, ancestor); *slash = '\0')
        if (!(slash = strrchr(ancestor, '/')))
            return strings_has_sorted(sorted, "/");
    return true;
}

char *path_join(const char *folder, const char *name)
{
    if (name[0] == '/')
        return xstrdup(name);
    char *path = xalloc(strlen(folder) + strlen(name) + sizeof("/"));
    stpcpy(stpcpy(stpcpy(path, folder), ends_with(folder, "/") ? "" : "/"), name);
    return path;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');

    if (!slash)
        return xstrdup(".");
    return xstrndup(path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_leaf(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *path_fault(const char *path)
{
    if (path[0] != '/')
        return "is relative";
    if (strlen(path) >= PATH_MAX)
        return "is longer than any path can be";
    if (strchr(path, '*'))
        return "has a * other than a final /*";
    if (strstr(path, "//") || strstr(path, "/./") || strstr(path, "/../") ||
        ends_with(path, "/.") || ends_with(path, "/..") || (path[1] && ends_with(path, "/")))
        return "has an empty, . or .. segment, or a final slash";
    return NULL;
}
