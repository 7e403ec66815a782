#include "policy/net/keystore.h"

#include <openssl/sha.h>

#include "policy/util/base64.h"

#define MAGIC               0xfeedfeed
#define FORMAT_VERSION      2
#define TRUSTED_CERTIFICATE 2

/* The password in UTF-16, and then words that the format fixes. */
#define DIGEST_PREFIX "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

static void add_number(struct text *out, uint64_t number, size_t bytes)
{
    while (bytes--)
        text_add(out, &(uint8_t){ (uint8_t)(number >> 8 * bytes) }, 1);
}

static void add_string(struct text *out, const char *string)
{
    add_number(out, strlen(string), 2);
    text_puts(out, string);
}

static void add_entry(struct text *out, size_t index, const struct text *der)
{
    AUTO_FREE char *alias = xformat("root-%zu", index);

    add_number(out, TRUSTED_CERTIFICATE, 4);
    add_string(out, alias);
    add_number(out, 0, 8); /* when it was added */
    add_string(out, "X.509");
    add_number(out, der->length, 4);
    text_add(out, der->data, der->length);
}

void keystore_write(struct text *out, const struct strings *certificates)
{
    AUTO_TEXT struct text entries = { 0 };
    uint8_t digest[SHA_DIGEST_LENGTH] = { 0 };
    size_t count = 0;

    for (size_t i = 0; i < certificates->count; i++) {
        AUTO_STRINGS struct strings lines = { 0 };
        AUTO_TEXT struct text encoded = { 0 }, der = { 0 };

        strings_split(&lines, certificates->items[i], " \t\r\n");
        strings_join(&encoded, &lines, "");
        if (base64_decode(&der, text_string(&encoded)))
            add_entry(&entries, count++, &der);
    }
    text_add(out, DIGEST_PREFIX, sizeof(DIGEST_PREFIX) - 1);
    add_number(out, MAGIC, 4);
    add_number(out, FORMAT_VERSION, 4);
    add_number(out, count, 4);
    text_add(out, entries.data, entries.length);
    SHA1((const uint8_t *)out->data, out->length, digest);
    text_add(out, digest, sizeof(digest));
    text_drop(out, sizeof(DIGEST_PREFIX) - 1);
}
