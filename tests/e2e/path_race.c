/* Opens a path again and again while a second thread rewrites it and swaps a link on the way.
 * usage: path_race ROUNDS r|w HARMLESS PROTECTED
 * Prints how often it got a file, was refused, and got the protected one. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LINK     "sub/link"
#define PATIENCE 20

static volatile char path[PATH_MAX];
static atomic_bool is_over;

static void set_path(const char *text)
{
    for (size_t i = 0; i <= strlen(text); i++)
        path[i] = text[i];
}

static void *meddle(void *argument)
{
    char **names = argument;

    for (unsigned turn = 0; !is_over; turn++) {
        if (turn % 4096 == 0 && symlink(names[turn / 4096 % 2], LINK ".new") == 0)
            rename(LINK ".new", LINK);
        set_path(turn % 3 == 2 ? LINK : names[turn % 3]);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    unsigned long opened = 0, refused = 0, reached = 0;
    struct stat forbidden, status;
    pthread_t thread;

    if (argc != 5 || stat(argv[4], &forbidden) < 0 ||
        pthread_create(&thread, NULL, meddle, argv + 3) != 0)
        return 2;

    /* It goes on until it has seen both outcomes, or its patience is over. */
    time_t deadline = time(NULL) + PATIENCE;
    long rounds = strtol(argv[1], NULL, 10);
    for (long i = 0; i < rounds || (!(opened && refused + reached) && time(NULL) < deadline); i++) {
        int fd = open((const char *)path, argv[2][0] == 'w' ? O_WRONLY : O_RDONLY);

        refused += fd < 0 && errno == EACCES;
        if (fd >= 0 && fstat(fd, &status) == 0) {
            opened++;
            reached += status.st_ino == forbidden.st_ino;
            close(fd);
        }
    }
    is_over = true;
    pthread_join(thread, NULL);
    printf("%lu %lu %lu\n", opened, refused, reached);
    return 0;
}
