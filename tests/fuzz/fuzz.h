/* Fuzz targets. Each takes any bytes, and aborts if a reader breaks one of its promises. */
#pragma once

#include "policy/policy.h"

struct fuzz_target {
    const char *name; /* also that of its folder in seeds/ */
    void (*run)(const uint8_t *data, size_t size);
};

#define FUZZ_TARGET_COUNT 15
extern const struct fuzz_target fuzz_targets[FUZZ_TARGET_COUNT];

void fuzz_bus(const uint8_t *data, size_t size);
void fuzz_control(const uint8_t *data, size_t size);
void fuzz_dns(const uint8_t *data, size_t size);
void fuzz_echo(const uint8_t *data, size_t size);
void fuzz_hello(const uint8_t *data, size_t size);
void fuzz_http(const uint8_t *data, size_t size);
void fuzz_http2(const uint8_t *data, size_t size);
void fuzz_manifest(const uint8_t *data, size_t size);
void fuzz_paths(const uint8_t *data, size_t size);
void fuzz_policy(const uint8_t *data, size_t size);
void fuzz_secrets(const uint8_t *data, size_t size);
void fuzz_services(const uint8_t *data, size_t size);
void fuzz_signature(const uint8_t *data, size_t size);
void fuzz_socks(const uint8_t *data, size_t size);
void fuzz_url(const uint8_t *data, size_t size);

#define HOLDS(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))
_Noreturn void broken(const char *file, int line, const char *condition);

bool same_text(const struct text *a, const struct text *b);

/* Takes the bytes as a user's file is taken. Returns false if no parser would see them. */
bool as_source(struct text *out, const uint8_t *data, size_t size, struct diags *diags);

/* Every fault has a cause and a fix, and can be printed on one line and as JSON. */
void check_diags(const struct diags *diags);

/* A host that was accepted has its one spelling, and the capability suggested for it grants it. */
void check_host(const struct host *host);
