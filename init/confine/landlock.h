/* The Landlock system calls. The values are here because distributions' headers lag the kernel.
 * Rights that the ABI in use lacks are left out, so callers ask for all that they want. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum landlock_abi {
    ABI_FILES = 1,
    ABI_REFER = 2,
    ABI_TRUNCATE = 3,
    ABI_TCP = 4,
    ABI_SCOPES = 6,
    ABI_PATHNAME_SOCKETS = 9,
    ABI_UDP = 10,
};

#define FS_EXECUTE      0x1u
#define FS_WRITE_FILE   0x2u
#define FS_READ_FILE    0x4u
#define FS_READ_DIR     0x8u
#define FS_REMOVE_FILE  0x20u
#define FS_MAKE_REG     0x100u
#define FS_MAKE_OTHERS  0x1ed0u /* folders, devices, sockets, FIFOs, links; and removing folders */
#define FS_REFER        0x2000u
#define FS_TRUNCATE     0x4000u
#define FS_RESOLVE_UNIX 0x10000u

#define FS_READ (FS_READ_FILE | FS_READ_DIR)
#define FS_WRITE                                                                                   \
    (FS_WRITE_FILE | FS_REMOVE_FILE | FS_MAKE_REG | FS_MAKE_OTHERS | FS_REFER | FS_TRUNCATE)

#define NET_BIND_TCP    0x1u
#define NET_CONNECT_TCP 0x2u
#define NET_BIND_UDP    0x4u
#define NET_SEND_UDP    0x8u

struct ruleset {
    int fd; /* -1 without Landlock, and then every call here succeeds and does nothing */
    uint64_t fs, net;
};

/* The kernel's ABI, lowered by AGENT_INIT_LANDLOCK_ABI. 0 is none. */
int landlock_abi(void);

/* These return 0 or a negative errno. Signals and abstract sockets are always scoped. */
int landlock_create(struct ruleset *out, int abi, uint64_t fs, uint64_t net);
int landlock_allow_fd(const struct ruleset *ruleset, int fd, uint64_t rights);
int landlock_allow_port(const struct ruleset *ruleset, uint16_t port, uint64_t rights);
int landlock_enforce(const struct ruleset *ruleset);
