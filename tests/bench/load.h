/* What the load clients share. They use nothing of the product's, and exit on any failure. */
#pragma once

#include <err.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

/* Seconds after which a client gives up, which is how a lost message shows. */
#define PATIENCE 60

#define streq(a, b) (strcmp(a, b) == 0)

double now(void);
size_t count_from(const char *word);
long must(long result, const char *what);
void *allocate(size_t size);

/* The same bytes for the same seed, with no short period. */
void fill_with_noise(uint8_t *bytes, size_t length, uint64_t seed);

/* `place` is the path of a Unix socket, IPV4:PORT or NAME:PORT. */
int dial(const char *place);
int listen_at(const char *place);

void send_all(int fd, const void *bytes, size_t length);
void expect(int fd, const void *bytes, size_t length);
void skip_past(int fd, const char *ending, char *seen, size_t size);

/* Prints the figure, then keeps every connection open until stdin ends. */
void report_and_hold(double figure);

/* Adds `fd` to an epoll set, with `tag` as its data. */
void watch(int set, int fd, int tag);
