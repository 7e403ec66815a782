#include "init/os/sysctl.h"

#include <stdlib.h>

#include "policy/util/file.h"

unsigned long sysctl_number(const char *name)
{
    AUTO_FREE char *path = path_join("/proc/sys", name);
    AUTO_TEXT struct text value = { 0 };

    return file_read(path, FILE_SIZE_MAX, &value) < 0 ? 0 : strtoul(text_string(&value), NULL, 10);
}
