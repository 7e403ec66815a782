/* Every seccomp rule. filter_generator.c turns these rows into BPF at build time, and a test walks
 * the same rows against the kernel. All filters also refuse other architectures' entry points
 * (i386, x32) with ENOSYS. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "init/os/filter.h"

#define FILTER_TESTS_MAX 3
#define IGNORED          (-1) /* in place of an error: the call does nothing and returns 0 */

/* The kernel ignores the top half of an int argument. Tests for a forbidden value ignore it too.
 * Tests for "none of the permitted values" see all 64 bits, so junk there is refused. */
struct filter_test {
    enum {
        TEST_NONE,
        TEST_MASKED,
        TEST_ABOVE,
        TEST_NOT
    } kind;
    unsigned argument;
    uint32_t mask, value;
};

struct filter_rule {
    unsigned filters;
    const char *syscalls; /* separated by spaces */
    int error;            /* 0 allows the call in a service's filter, and traps it in a trap */
    struct filter_test tests[FILTER_TESTS_MAX];
};

/* clang-format off */
#define ALWAYS                   { { 0 } }
#define MASKED(arg, mask, value) { TEST_MASKED, arg, mask, value }
#define IS(arg, value)           MASKED(arg, UINT32_MAX, value)
#define HAS(arg, bit)            MASKED(arg, bit, bit)
#define ABOVE(arg, value)        { TEST_ABOVE, arg, 0, value }
#define NOT(arg, value)          { TEST_NOT, arg, 0, value }
#define IN_WINDOW                HAS(0, WINDOW_FIRST)
#define TYPE_IS(type)            MASKED(1, 0xf, type)

#define IN(name) (1u << FILTER_##name)
#define APPS     (IN(OFFLINE) | IN(GUARDED) | IN(DIRECT))
#define SERVICES (IN(BUS) | IN(BROKER) | IN(RELAY))

#define ALLOW_LISTS (SERVICES | IN(FILE_GUARD))

/* The generator runs on the build's machine, and O_DIRECTORY is not the same on all. */
#ifdef FOR_aarch64
#define DIRECTORY_FLAG 0x4000
#else
#define DIRECTORY_FLAG 0x10000
#endif

#define TMPFILE_FLAG (0x400000 | DIRECTORY_FLAG)
#define NEW_FILE     (O_CREAT | O_EXCL)

#define TRAP_OPEN(filter, mask, value) \
    { IN(filter), "open", 0, { MASKED(1, mask, value) } }, \
    { IN(filter), "openat", 0, { MASKED(2, mask, value) } }

#define NO_NAMESPACE(flag) { APPS, "clone unshare", EPERM, { HAS(0, flag) } }
#define NO_FAMILY(family)  { APPS, "socket", EAFNOSUPPORT, { IS(0, family) } }

/* Port rules cover only TCP and UDP: not MPTCP, SCTP, SMC, ping or raw sockets. */
#define ONLY_TCP_OR_UDP(filters, family) \
    { filters, "socket", EPERM, { IS(0, family), MASKED(1, 0x3, SOCK_RAW) } }, \
    { filters, "socket", EPERM, { IS(0, family), HAS(1, 0x4) } }, \
    { filters, "socket", EPERM, { IS(0, family), HAS(1, 0x8) } }, \
    { filters, "socket", EPROTONOSUPPORT, { IS(0, family), TYPE_IS(SOCK_STREAM), ABOVE(2, IPPROTO_TCP) } }, \
    { (filters) & IN(DIRECT), "socket", EPROTONOSUPPORT, { IS(0, family), TYPE_IS(SOCK_DGRAM), ABOVE(2, IPPROTO_UDP) } }, \
    { (filters) & IN(DIRECT), "socket", EPERM, { IS(0, family), TYPE_IS(SOCK_DGRAM), IS(2, IPPROTO_ICMP) } }

static const struct filter_rule filter_rules[] = {
    /* A new user namespace would hand back every capability. */
    NO_NAMESPACE(CLONE_NEWUSER), NO_NAMESPACE(CLONE_NEWNS), NO_NAMESPACE(CLONE_NEWCGROUP),
    NO_NAMESPACE(CLONE_NEWUTS), NO_NAMESPACE(CLONE_NEWIPC), NO_NAMESPACE(CLONE_NEWPID),
    NO_NAMESPACE(CLONE_NEWNET),
    { APPS, "unshare", EPERM, { HAS(0, CLONE_NEWTIME) } },
    { APPS, "setns", EPERM, ALWAYS },

    /* A filter cannot see what these do. Callers fall back to the older calls on ENOSYS. */
    { APPS, "clone3 io_uring_setup io_uring_enter io_uring_register", ENOSYS, ALWAYS },

    /* Other processes. */
    { IN(DEBUG), "ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp", EPERM, ALWAYS },
    { IN(LIMITS), "prlimit64", EPERM, { NOT(0, 0), NOT(2, 0) } }, /* /proc shows them anyway. */
    { APPS, "process_madvise", EPERM, ALWAYS },

    /* Shared objects with no path for Landlock to judge. */
    { IN(IPC), "shmget shmat shmctl shmdt semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
               "mq_open mq_unlink", ENOSYS, ALWAYS },
    { APPS, "add_key keyctl request_key", EPERM, ALWAYS },

    /* Mounts, and kernel surface that no app needs. */
    { APPS, "mount umount2 pivot_root chroot fsopen fsconfig fsmount fspick move_mount open_tree "
            "open_tree_attr mount_setattr open_by_handle_at quotactl quotactl_fd", EPERM, ALWAYS },
    { APPS, "listns", ENOSYS, ALWAYS },
    { APPS, "bpf perf_event_open userfaultfd fanotify_init syslog", EPERM, ALWAYS },

    /* Typing into the terminal that the operator's shell reads next. */
    { APPS, "ioctl", EPERM, { IS(1, TIOCSTI) } },
    { APPS, "ioctl", EPERM, { IS(1, TIOCLINUX) } },

    /* Socket families: Unix, inet, and routing netlink, which lists the interfaces. */
    NO_FAMILY(AF_AX25), NO_FAMILY(AF_IPX), NO_FAMILY(AF_APPLETALK), NO_FAMILY(AF_NETROM),
    NO_FAMILY(AF_BRIDGE), NO_FAMILY(AF_ATMPVC), NO_FAMILY(AF_X25), NO_FAMILY(AF_ROSE),
    NO_FAMILY(AF_DECnet), NO_FAMILY(AF_NETBEUI), NO_FAMILY(AF_SECURITY), NO_FAMILY(AF_KEY),
    { APPS, "socket", EPERM, { IS(0, AF_PACKET) } },
    { APPS, "socket", EAFNOSUPPORT, { ABOVE(0, AF_PACKET) } },
    { APPS, "socket", EAFNOSUPPORT, { IS(0, AF_NETLINK), NOT(2, 0) } },
    { APPS, "socketpair", EAFNOSUPPORT, { NOT(0, AF_UNIX) } },

    /* The last close of a lingering socket blocks, and an app can make that close ours. */
    { APPS, "setsockopt", IGNORED, { IS(1, SOL_SOCKET), IS(2, SO_LINGER) } },

    /* Fast Open connects without connect(), and so passed port rules before Linux 7.2. */
    { APPS, "sendto sendmmsg", EOPNOTSUPP, { HAS(3, MSG_FASTOPEN) } },
    { APPS, "sendmsg", EOPNOTSUPP, { HAS(2, MSG_FASTOPEN) } },

    { IN(OFFLINE), "socket", EACCES, { IS(0, AF_INET), TYPE_IS(SOCK_STREAM) } },
    { IN(OFFLINE), "socket", EACCES, { IS(0, AF_INET6), TYPE_IS(SOCK_STREAM) } },
    { IN(OFFLINE), "socket", EPERM, { IS(0, AF_INET), HAS(1, 0x2) } },
    { IN(OFFLINE), "socket", EPERM, { IS(0, AF_INET), HAS(1, 0x4) } },
    { IN(OFFLINE), "socket", EPERM, { IS(0, AF_INET6), HAS(1, 0x2) } },
    { IN(OFFLINE), "socket", EPERM, { IS(0, AF_INET6), HAS(1, 0x4) } },

    ONLY_TCP_OR_UDP(IN(DIRECT) | IN(GUARDED), AF_INET),
    ONLY_TCP_OR_UDP(IN(DIRECT), AF_INET6),

    /* The guard answers every inet socket() with one that is bound to the loopback device. */
    { IN(TRAP_SOCKET), "socket", 0, { IS(0, AF_INET) } },

    /* For direct connections. The lengths are those of an IPv4, an IPv6 and any address. */
    { IN(TRAP_DIRECT), "connect bind", 0, { IS(2, 16) } },
    { IN(TRAP_DIRECT), "connect bind", 0, { IS(2, 28) } },
    { IN(TRAP_DIRECT), "connect bind", 0, { IS(2, 128) } },
    { IN(TRAP_DIRECT), "listen getpeername", 0, ALWAYS },
    { IN(TRAP_DIRECT), "getsockname recvmsg", 0, { IN_WINDOW } },
    { IN(TRAP_DIRECT), "sendto recvfrom", 0, { IN_WINDOW, NOT(4, 0) } },
    { IN(TRAP_DIRECT), "ioctl", 0, { IN_WINDOW, IS(1, SIOCGIFADDR) } },
    { IN(TRAP_DIRECT), "ioctl", 0, { IN_WINDOW, IS(1, SIOCGIFNETMASK) } },
    { IN(TRAP_DIRECT), "ioctl", 0, { IN_WINDOW, IS(1, SIOCGIFBRDADDR) } },

    /* Resolvers and Java set these on UDP sockets, and give up if they fail. */
    { IN(TRAP_DIRECT), "setsockopt", IGNORED, { IS(1, IPPROTO_IP), IS(2, IP_RECVERR) } },
    { IN(TRAP_DIRECT), "setsockopt", IGNORED, { IS(1, IPPROTO_IP), IS(2, IP_PKTINFO) } },
    { IN(TRAP_DIRECT), "setsockopt", IGNORED, { IS(1, IPPROTO_IP), IS(2, IP_MULTICAST_ALL) } },

    /* An IPv6 bind() to a link-local address would replace that device binding. */
    { IN(GUARDED) | IN(TRAP_DIRECT), "socket", EAFNOSUPPORT, { IS(0, AF_INET6) } },

    /* Should the guard die, the app must not answer its own socket() calls. */
    { IN(GUARDED) | IN(LISTENER), "seccomp", EPERM, { HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) } },

    /* Source routes, the loopback fence, data in a SYN, and turning the socket into another kind. */
    { IN(GUARDED), "setsockopt", EPERM, { IS(1, IPPROTO_IP), IS(2, IP_OPTIONS) } },
    { IN(GUARDED), "setsockopt", EPERM, { IS(1, IPPROTO_IP), IS(2, IP_TTL) } },
    { IN(GUARDED), "setsockopt", EPERM, { IS(1, IPPROTO_IP), IS(2, IP_MINTTL) } },
    { IN(GUARDED), "setsockopt", EOPNOTSUPP, { IS(1, IPPROTO_TCP), IS(2, TCP_FASTOPEN_CONNECT) } },
    { IN(GUARDED) | IN(DIRECT), "setsockopt", ENOENT, { IS(1, IPPROTO_TCP), IS(2, TCP_ULP) } },

    /* The multicast options, 32 to 47. Joining a group sends a report on any device. */
    { IN(GUARDED), "setsockopt", EPERM, { IS(1, IPPROTO_IP), MASKED(2, ~0xfu, IP_MULTICAST_IF) } },

    /* Before ABI 3, each of these empties a file without Landlock's write right. */
    { IN(TRUNCATE), "truncate", EACCES, ALWAYS },
    { IN(TRUNCATE), "openat2", ENOSYS, ALWAYS },
    { IN(TRUNCATE), "open", EACCES, { MASKED(1, O_TRUNC | 3, O_TRUNC | O_RDONLY) } },
    { IN(TRUNCATE), "open", EACCES, { MASKED(1, O_TRUNC | 3, O_TRUNC | 3) } },
    { IN(TRUNCATE), "openat", EACCES, { MASKED(2, O_TRUNC | 3, O_TRUNC | O_RDONLY) } },
    { IN(TRUNCATE), "openat", EACCES, { MASKED(2, O_TRUNC | 3, O_TRUNC | 3) } },

    /* Before ABI 9. A datagram pair can send to any path; SOCK_RAW is another name for one. */
    { IN(UNIX), "socket", EACCES, { IS(0, AF_UNIX) } },
    { IN(UNIX), "socketpair", EACCES, { MASKED(1, 0xe, SOCK_DGRAM) } },

    { IN(TRAP_UNIX), "bind connect listen", 0, ALWAYS },

    /* How glibc opens the file of tmpfile(); and of sem_open(), though not only that. */
    TRAP_OPEN(TRAP_TMPFILE, TMPFILE_FLAG | O_EXCL | 3, TMPFILE_FLAG | O_EXCL | O_RDWR),
    { IN(TRAP_SHM), "open", 0, { MASKED(1, NEW_FILE | 3, NEW_FILE | O_RDWR), IS(2, 0600) } },
    { IN(TRAP_SHM), "openat", 0, { MASKED(2, NEW_FILE | 3, NEW_FILE | O_RDWR), IS(3, 0600) } },

    { IN(FORK), "fork vfork", EPERM, ALWAYS },
    { IN(FORK), "clone", EPERM, { MASKED(0, CLONE_THREAD, 0) } },

    /* A program in a memfd has no path for sandbox.exec to judge. */
    { IN(MEMFD), "memfd_create", ENOSYS, ALWAYS },

    /* For the file guard. A call that is missing here only fails where the guard would have made
     * it. openat2 has its flags where no filter can see them. */
    TRAP_OPEN(TRAP_WRITES, O_WRONLY, O_WRONLY), TRAP_OPEN(TRAP_WRITES, O_RDWR, O_RDWR),
    TRAP_OPEN(TRAP_WRITES, O_CREAT, O_CREAT), TRAP_OPEN(TRAP_WRITES, O_TRUNC, O_TRUNC),
    { IN(TRAP_WRITES), "creat truncate mkdir mkdirat mknod mknodat symlink symlinkat link linkat "
                       "unlink unlinkat rmdir rename renameat renameat2 bind "
                       "landlock_create_ruleset", 0, ALWAYS },
    TRAP_OPEN(TRAP_READS, O_PATH | DIRECTORY_FLAG, 0),
    { IN(TRAP_READS), "execve execveat", 0, ALWAYS },
    { IN(OPENAT2), "openat2", ENOSYS, ALWAYS },

    /* The guard itself starts no program, and has no socket but those that it was given. */
    { IN(FILE_GUARD), "read write writev pread64 lseek close fcntl sendfile poll ppoll sendto sendmsg "
                      "recvmsg open openat openat2 getdents64 readlink readlinkat access faccessat "
                      "fstat lstat newfstatat statx fstatfs mkdirat mknodat symlinkat linkat unlinkat "
                      "renameat renameat2 ftruncate chmod fchmod fchmodat fchown utimensat umask "
                      "landlock_add_rule process_vm_readv prlimit64 fork wait4 set_tid_address "
                      "setitimer rt_sigaction rt_sigprocmask rt_sigreturn restart_syscall getrandom "
                      "clock_gettime gettimeofday brk munmap mremap madvise exit exit_group", 0, ALWAYS },
    { IN(FILE_GUARD), "mmap mprotect", 0, { MASKED(2, PROT_EXEC, 0) } },
    { IN(FILE_GUARD), "ioctl", 0, { MASKED(1, 0xff00, SECCOMP_IOC_MAGIC << 8) } },
    { IN(FILE_GUARD), "clone", 0, { IS(0, SIGCHLD) } },

    /* Our services may make only these calls. Any other fails with EPERM. */
    { SERVICES, "read readv write writev close accept4 recvfrom recvmsg sendto sendmsg shutdown "
                "getsockopt lseek "
                "epoll_ctl epoll_wait epoll_pwait poll ppoll brk munmap mremap madvise "
                "clock_gettime gettimeofday rt_sigprocmask rt_sigreturn restart_syscall exit "
                "exit_group", 0, ALWAYS },
    { SERVICES, "mmap mprotect", 0, { MASKED(2, PROT_EXEC, 0) } },
    { IN(BUS), "fstat newfstatat", 0, ALWAYS },
    { IN(BUS) | IN(BROKER), "fallocate", 0, { IS(1, 1) } }, /* FALLOC_FL_KEEP_SIZE: room for a whole audit line */
    { IN(BUS), "ioctl", 0, { IS(1, TIOCOUTQ) } },
    { IN(BROKER) | IN(RELAY), "connect setsockopt getsockname getpeername splice pipe2 fcntl", 0, ALWAYS },
    { IN(BROKER) | IN(RELAY), "socket", 0, { IS(0, AF_INET) } },
    { IN(RELAY), "bind", 0, ALWAYS },
    { IN(RELAY), "socket", 0, { IS(0, AF_UNIX) } },
    { IN(BROKER), "socket", 0, { IS(0, AF_INET6) } },
    { IN(BROKER), "getpid getrandom fstat newfstatat", 0, ALWAYS },
    { IN(BROKER), "open", 0, { MASKED(1, O_CREAT | O_TRUNC | 3, O_RDONLY) } },
    { IN(BROKER), "openat", 0, { MASKED(2, O_CREAT | O_TRUNC | 3, O_RDONLY) } },
};
/* clang-format on */

/* Calls that are newer than libseccomp, or -1. Their numbers are the same on every architecture. */
static inline int newer_syscall(const char *name)
{
    return strcmp(name, "open_tree_attr") == 0 ? 467 : strcmp(name, "listns") == 0 ? 470 : -1;
}
