/* Runs a command that must succeed, and prints the seconds from its exec to its end, and a hash of
 * its stdout. With --pid1 it is the first process of a pid namespace, which is made beforehand.
 *
 * usage: stopwatch [--pid1] PROGRAM [ARGUMENT...]
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/load.h"

#define OUTPUT_MAX (1 << 20)

/* Pipes, as a container has, but large enough that nobody need read them while the clock runs. */
static void make_pipe(int ends[2])
{
    must(pipe2(ends, O_CLOEXEC), "make a pipe");
    must(fcntl(ends[0], F_SETPIPE_SZ, OUTPUT_MAX), "enlarge a pipe");
    must(fcntl(ends[0], F_SETFL, O_NONBLOCK), "make a pipe non-blocking");
}

static size_t drain(int fd, char *bytes)
{
    ssize_t n = read(fd, bytes, OUTPUT_MAX);

    return n < 0 ? 0 : (size_t)n;
}

static uint64_t hash(const char *bytes, size_t length)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < length; i++)
        sum = sum * 1000003 + (uint8_t)bytes[i];
    return sum;
}

int main(int argc, char **argv)
{
    static char output[OUTPUT_MAX];
    bool as_pid1 = argc > 1 && streq(argv[1], "--pid1");
    char **command = argv + 1 + as_pid1;
    double *start =
        mmap(NULL, sizeof(*start), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int out[2], errors[2], status;

    if (argc < 2 + as_pid1)
        errx(2, "usage: stopwatch [--pid1] PROGRAM [ARGUMENT...]");
    must(start == MAP_FAILED ? -1 : 0, "map a page");
    make_pipe(out);
    make_pipe(errors);

    /* We stay in the mount namespace, so that the command's exit does not pay to take it down. */
    if (as_pid1)
        must(unshare(CLONE_NEWNS | CLONE_NEWPID), "make namespaces");
    if (must(fork(), "fork") == 0) {
        if (as_pid1)
            must(mount("proc", "/proc", "proc", 0, NULL), "mount /proc");
        must(dup2(out[1], STDOUT_FILENO), "redirect stdout");
        must(dup2(errors[1], STDERR_FILENO), "redirect stderr");
        *start = now();
        execv(command[0], command);
        err(127, "cannot run it");
    }
    alarm(PATIENCE);
    must(wait(&status), "wait");
    double elapsed = now() - *start;

    if (status != 0)
        errx(1, "%s failed:\n%.*s", command[0], (int)drain(errors[0], output), output);
    printf("%.9g %" PRIx64 "\n", elapsed, hash(output, drain(out[0], output)));
    return 0;
}
