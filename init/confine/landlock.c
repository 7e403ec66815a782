#include "init/confine/landlock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/log/refuse.h"

#define CREATE_VERSION 0x1
#define RULE_PATH      1
#define RULE_PORT      2
#define SCOPE_ALL      0x3 /* abstract sockets and signals */

/* All that a rule on anything but a folder may carry. */
#define FS_OF_FILES (FS_EXECUTE | FS_WRITE_FILE | FS_READ_FILE | FS_TRUNCATE | FS_RESOLVE_UNIX)

int landlock_abi(void)
{
    const char *cap = getenv("AGENT_INIT_LANDLOCK_ABI");
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, CREATE_VERSION);
    uint64_t highest = INT32_MAX;

    if (cap && *cap && !parse_number(cap, INT32_MAX, &highest))
        refuse("set it to a whole number, or unset it", "AGENT_INIT_LANDLOCK_ABI is \"%s\"", cap);
    return abi < 0 ? 0 : (int)smaller((size_t)abi, highest);
}

int landlock_create(struct ruleset *out, int abi, uint64_t fs, uint64_t net)
{
    fs &= ~(uint64_t)((abi < ABI_REFER ? FS_REFER : 0) | (abi < ABI_TRUNCATE ? FS_TRUNCATE : 0) |
                      (abi < ABI_PATHNAME_SOCKETS ? FS_RESOLVE_UNIX : 0));
    net &= abi < ABI_TCP ? 0 : abi < ABI_UDP ? NET_BIND_TCP | NET_CONNECT_TCP : net;
    *out = (struct ruleset){ .fd = -1 };
    if (abi < ABI_FILES)
        return 0;

    uint64_t handled[] = { fs, net, abi < ABI_SCOPES ? 0 : SCOPE_ALL };
    long fd = syscall(SYS_landlock_create_ruleset, handled, sizeof(handled), 0);
    if (fd < 0)
        return -errno;
    *out = (struct ruleset){ (int)fd, fs, net };
    return 0;
}

static int add_rule(const struct ruleset *ruleset, int type, const void *rule)
{
    return syscall(SYS_landlock_add_rule, ruleset->fd, type, rule, 0) < 0 ? -errno : 0;
}

int landlock_allow_fd(const struct ruleset *ruleset, int fd, uint64_t rights)
{
    struct __attribute__((packed)) {
        uint64_t rights;
        int32_t fd;
    } rule = { rights & ruleset->fs, fd };
    int r = rule.rights ? add_rule(ruleset, RULE_PATH, &rule) : 0;

    /* Asking the kernel whether this is a folder would cost a call on every rule. */
    if (r == -EINVAL && (rule.rights & ~(uint64_t)FS_OF_FILES))
        return landlock_allow_fd(ruleset, fd, rights & FS_OF_FILES);
    return r;
}

int landlock_allow_port(const struct ruleset *ruleset, uint16_t port, uint64_t rights)
{
    uint64_t rule[] = { rights & ruleset->net, port };

    return rule[0] ? add_rule(ruleset, RULE_PORT, rule) : 0;
}

int landlock_enforce(const struct ruleset *ruleset)
{
    if (ruleset->fd < 0)
        return 0;
    return syscall(SYS_landlock_restrict_self, ruleset->fd, 0) < 0 ? -errno : 0;
}
