#include "init/os/memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "policy/util/base.h"

int memory_file(const char *name, const void *bytes, size_t length)
{
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    ssize_t n = pwrite(fd, bytes, length, 0);
    return n < 0 ? -errno : (size_t)n < length ? -ENOSPC : take_fd(&fd);
}

int random_bytes(void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t n = getrandom((char *)bytes + done, smaller(length - done, 256), 0);

        if (n < 0)
            return -errno;
        done += (size_t)n;
    }
    return 0;
}

int random_letters(char *letters, size_t length)
{
    static const char alphabet[] = UPPERCASE LOWERCASE DIGITS;
    int r = random_bytes(letters, length);

    for (size_t i = 0; i < length; i++)
        letters[i] = alphabet[(uint8_t)letters[i] % strlen(alphabet)];
    return r;
}
