/* What the seccomp filters must answer, written without filter_rules.h so that a lost row shows.
 * Each row there needs a line here that it alone decides; test_filters.c names any that has none.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "init/os/filter.h"

#define LET_THROUGH EDOM
#define NO_EFFECT   (-1) /* It returns 0. */

struct expectation {
    unsigned filters;
    const char *syscalls; /* separated by spaces */
    uint64_t arguments[5];
    int result;
};

/* clang-format off */
#define ON(name)   (1u << FILTER_##name)
#define ONLINE     (ON(GUARDED) | ON(DIRECT))
#define ANY_APP    (ON(OFFLINE) | ONLINE)
#define DIALLERS   (ON(BROKER) | ON(RELAY))
#define ANY_HELPER (ON(BUS) | DIALLERS)

static const struct expectation expectations[] = {
    { ANY_APP, "read write openat execve clone unshare ioctl prlimit64 sendto sendmsg sendmmsg "
               "setsockopt seccomp truncate fork memfd_create", { 0 }, LET_THROUGH },

    { ANY_APP, "clone unshare", { CLONE_NEWUSER }, EPERM },
    { ANY_APP, "clone unshare", { CLONE_NEWNS }, EPERM },
    { ANY_APP, "clone unshare", { CLONE_NEWCGROUP }, EPERM },
    { ANY_APP, "clone unshare", { CLONE_NEWUTS }, EPERM },
    { ANY_APP, "clone unshare", { CLONE_NEWIPC }, EPERM },
    { ANY_APP, "clone unshare", { CLONE_NEWPID }, EPERM },
    { ANY_APP, "clone unshare", { CLONE_NEWNET }, EPERM },
    { ANY_APP, "unshare", { CLONE_NEWTIME }, EPERM },
    { ANY_APP, "setns chroot pivot_root mount umount2 mount_setattr move_mount open_tree fsopen "
               "fsconfig fsmount fspick open_by_handle_at", { 0 }, EPERM },
    { ANY_APP, "clone3 io_uring_setup io_uring_enter io_uring_register", { 0 }, ENOSYS },
    { ANY_APP, "process_madvise open_tree_attr quotactl quotactl_fd", { 0 }, EPERM },
    { ANY_APP, "listns", { 0 }, ENOSYS },
    { ON(DEBUG), "ptrace kcmp pidfd_getfd process_vm_readv process_vm_writev", { 0 }, EPERM },
    { ON(LIMITS), "prlimit64", { 1, 0, 1 }, EPERM },
    { ON(LIMITS), "prlimit64", { 0, 0, 1 }, LET_THROUGH },
    { ON(LIMITS), "prlimit64", { 1, 0, 0, 1 }, LET_THROUGH },
    { ON(IPC), "shmget shmat shmdt shmctl semget semop semtimedop semctl", { 0 }, ENOSYS },
    { ON(IPC), "msgget msgsnd msgrcv msgctl mq_open mq_unlink", { 0 }, ENOSYS },
    { ANY_APP, "add_key request_key keyctl", { 0 }, EPERM },
    { ANY_APP, "bpf fanotify_init perf_event_open syslog userfaultfd", { 0 }, EPERM },
    { ANY_APP, "ioctl", { 0, TIOCSTI }, EPERM },
    { ANY_APP, "ioctl", { 0, TIOCLINUX }, EPERM },

    { ANY_APP, "socket socketpair", { AF_UNIX, SOCK_DGRAM }, LET_THROUGH },
    { ANY_APP, "socketpair", { AF_TIPC, SOCK_STREAM }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_NETLINK, SOCK_RAW, NETLINK_ROUTE }, LET_THROUGH },
    { ANY_APP, "socket", { AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_PACKET }, EPERM },
    { ANY_APP, "socket", { AF_AX25 }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_IPX }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_APPLETALK }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_NETROM }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_BRIDGE }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_ATMPVC }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_X25 }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_ROSE }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_DECnet }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_NETBEUI }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_SECURITY }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_KEY }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_ALG }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_VSOCK }, EAFNOSUPPORT },
    { ANY_APP, "socket", { AF_INET, SOCK_RAW }, EPERM },
    { ANY_APP, "socket", { AF_INET, SOCK_SEQPACKET }, EPERM },
    { ANY_APP, "setsockopt", { 0, SOL_SOCKET, SO_LINGER }, NO_EFFECT },
    { ANY_APP, "sendto sendmmsg", { 0, 0, 0, MSG_FASTOPEN }, EOPNOTSUPP },
    { ANY_APP, "sendmsg", { 0, 0, MSG_FASTOPEN }, EOPNOTSUPP },

    { ON(OFFLINE), "socket", { AF_INET, SOCK_STREAM | SOCK_CLOEXEC }, EACCES },
    { ON(OFFLINE), "socket", { AF_INET6, SOCK_STREAM }, EACCES },
    { ON(OFFLINE), "socket", { AF_INET, SOCK_DGRAM }, EPERM },
    { ON(OFFLINE), "socket", { AF_INET6, SOCK_DGRAM }, EPERM },
    { ON(OFFLINE) | ON(DIRECT), "socket", { AF_INET6, SOCK_SEQPACKET }, EPERM },

    { ONLINE, "socket", { AF_INET, SOCK_STREAM, IPPROTO_TCP }, LET_THROUGH },
    { ONLINE, "socket", { AF_INET, SOCK_STREAM, IPPROTO_MPTCP }, EPROTONOSUPPORT },
    { ONLINE, "socket", { AF_INET, SOCK_PACKET }, EPERM },
    { ONLINE, "setsockopt", { 0, IPPROTO_TCP, TCP_ULP }, ENOENT },

    { ON(DIRECT), "socket", { AF_INET, SOCK_DGRAM, IPPROTO_UDP }, LET_THROUGH },
    { ON(DIRECT), "socket", { AF_INET, SOCK_DGRAM, IPPROTO_UDPLITE }, EPROTONOSUPPORT },
    { ON(DIRECT), "socket", { AF_INET, SOCK_DGRAM, IPPROTO_ICMP }, EPERM },
    { ON(DIRECT), "socket", { AF_INET6, SOCK_STREAM }, LET_THROUGH },
    { ON(DIRECT), "socket", { AF_INET6, SOCK_STREAM, IPPROTO_SCTP }, EPROTONOSUPPORT },
    { ON(DIRECT), "socket", { AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6 }, EPROTONOSUPPORT },
    { ON(DIRECT), "socket", { AF_INET6, SOCK_DGRAM, IPPROTO_ICMP }, EPERM },
    { ON(DIRECT), "socket", { AF_INET6, SOCK_RAW }, EPERM },
    { ON(DIRECT), "socket", { AF_INET6, SOCK_PACKET }, EPERM },

    { ON(GUARDED), "socket", { AF_INET6, SOCK_STREAM }, EAFNOSUPPORT },
    { ON(GUARDED) | ON(LISTENER), "seccomp", { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER }, EPERM },
    { ON(GUARDED), "setsockopt", { 0, IPPROTO_IP, IP_OPTIONS }, EPERM },
    { ON(GUARDED), "setsockopt", { 0, IPPROTO_IP, IP_TTL }, EPERM },
    { ON(GUARDED), "setsockopt", { 0, IPPROTO_IP, IP_MINTTL }, EPERM },
    { ON(GUARDED), "setsockopt", { 0, IPPROTO_IP, IP_ADD_MEMBERSHIP }, EPERM },
    { ON(GUARDED), "setsockopt", { 0, IPPROTO_IP, MCAST_JOIN_SOURCE_GROUP }, EPERM },
    { ON(GUARDED), "setsockopt", { 0, IPPROTO_TCP, TCP_FASTOPEN_CONNECT }, EOPNOTSUPP },
    { ON(GUARDED), "setsockopt", { 0, IPPROTO_TCP, TCP_NODELAY }, LET_THROUGH },

    { ON(TRUNCATE), "truncate", { 0 }, EACCES },
    { ON(TRUNCATE), "openat2", { 0 }, ENOSYS },
    { ON(TRUNCATE), "open", { 0, O_TRUNC | O_RDONLY }, EACCES },
    { ON(TRUNCATE), "open", { 0, O_TRUNC | O_ACCMODE }, EACCES },
    { ON(TRUNCATE), "openat", { 0, 0, O_TRUNC | O_RDONLY }, EACCES },
    { ON(TRUNCATE), "openat", { 0, 0, O_TRUNC | O_ACCMODE }, EACCES },
    { ON(TRUNCATE), "openat", { 0, 0, O_TRUNC | O_WRONLY }, LET_THROUGH },

    { ON(UNIX), "socket", { AF_UNIX, SOCK_STREAM }, EACCES },
    { ON(UNIX), "socketpair", { AF_UNIX, SOCK_DGRAM }, EACCES },
    { ON(UNIX), "socketpair", { AF_UNIX, SOCK_RAW }, EACCES },
    { ON(UNIX), "socketpair", { AF_UNIX, SOCK_STREAM }, LET_THROUGH },

    { ON(FORK), "fork vfork clone", { 0 }, EPERM },
    { ON(FORK), "clone", { CLONE_THREAD }, LET_THROUGH },
    { ON(MEMFD), "memfd_create", { 0 }, ENOSYS },
    { ON(OPENAT2), "openat2", { 0 }, ENOSYS },

    { ON(FILE_GUARD), "execve execveat socket connect kill ptrace process_vm_writev", { 0 }, EPERM },
    { ON(FILE_GUARD), "mmap mprotect", { 0, 0, PROT_READ | PROT_EXEC }, EPERM },
    { ON(FILE_GUARD), "ioctl", { 0, TIOCSTI }, EPERM },
    { ON(FILE_GUARD), "clone", { CLONE_NEWUSER | SIGCHLD }, EPERM },
    { ON(FILE_GUARD), "clone", { SIGCHLD }, LET_THROUGH },
    { ON(FILE_GUARD), "ioctl", { 0, SECCOMP_IOCTL_NOTIF_SEND }, LET_THROUGH },
    { ON(FILE_GUARD), "mmap mprotect brk munmap mremap madvise exit exit_group", { 0 }, LET_THROUGH },
    { ON(FILE_GUARD), "open openat openat2 close fcntl lseek read pread64 write writev sendfile "
                      "getdents64 access faccessat fstat fstatfs lstat newfstatat statx readlink "
                      "readlinkat", { 0 }, LET_THROUGH },
    { ON(FILE_GUARD), "linkat mkdirat mknodat renameat renameat2 symlinkat unlinkat ftruncate umask "
                      "chmod fchmod fchmodat fchown utimensat", { 0 }, LET_THROUGH },
    { ON(FILE_GUARD), "poll ppoll recvmsg sendmsg sendto landlock_add_rule prlimit64 process_vm_readv "
                      "fork set_tid_address wait4 setitimer rt_sigaction rt_sigprocmask rt_sigreturn "
                      "restart_syscall clock_gettime gettimeofday getrandom", { 0 }, LET_THROUGH },

    { ANY_HELPER, "execve execveat clone fork kill ptrace unlinkat listen", { 0 }, EPERM },
    { ANY_HELPER, "mmap mprotect", { 0, 0, PROT_READ | PROT_EXEC }, EPERM },
    { ANY_HELPER, "openat", { 0, 0, O_WRONLY }, EPERM },
    { ANY_HELPER, "ioctl", { 0, TIOCSTI }, EPERM },
    { ANY_HELPER, "mmap mprotect", { 0, 0, PROT_READ | PROT_WRITE }, LET_THROUGH },
    { ANY_HELPER, "brk munmap mremap madvise clock_gettime gettimeofday", { 0 }, LET_THROUGH },
    { ANY_HELPER, "read readv recvfrom write writev sendto sendmsg", { 0 }, LET_THROUGH },
    { ANY_HELPER, "accept4 getsockopt lseek recvmsg shutdown close", { 0 }, LET_THROUGH },
    { ANY_HELPER, "epoll_ctl epoll_wait epoll_pwait poll ppoll", { 0 }, LET_THROUGH },
    { ANY_HELPER, "rt_sigprocmask rt_sigreturn restart_syscall exit exit_group", { 0 }, LET_THROUGH },
    { DIALLERS, "connect getpeername getsockname setsockopt fcntl pipe2 splice", { 0 }, LET_THROUGH },
    { DIALLERS, "socket", { AF_INET }, LET_THROUGH },
    { ON(BUS) | ON(BROKER), "fstat newfstatat", { 0 }, LET_THROUGH },
    { ON(BUS) | ON(BROKER), "socket", { AF_UNIX }, EPERM },
    { ON(BUS), "socket connect", { AF_INET }, EPERM },
    { ON(BUS) | ON(BROKER), "fallocate", { 0, 1 }, LET_THROUGH },
    { ANY_HELPER, "fallocate", { 0, 3 }, EPERM },
    { ON(BUS), "ioctl", { 0, TIOCOUTQ }, LET_THROUGH },
    { ON(RELAY), "bind socket", { AF_UNIX }, LET_THROUGH },
    { ON(BROKER), "socket", { AF_INET6 }, LET_THROUGH },
    { ON(BROKER), "open openat lseek getpid getrandom", { 0 }, LET_THROUGH },
};
/* clang-format on */
