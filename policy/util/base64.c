#include "policy/util/base64.h"

#include <mbedtls/base64.h>

void base64_encode(struct text *out, const struct text *plain)
{
    size_t size = plain->length * 4 / 3 + 8;
    AUTO_FREE uint8_t *encoded = xalloc(size);

    if (mbedtls_base64_encode(encoded, size, &size, (const uint8_t *)text_string(plain),
                              plain->length) == 0)
        text_add(out, encoded, size);
}

bool base64_decode(struct text *out, const char *encoded)
{
    size_t size = strlen(encoded);
    AUTO_FREE uint8_t *plain = xalloc(size);

    if (mbedtls_base64_decode(plain, size, &size, (const uint8_t *)encoded, strlen(encoded)) != 0)
        return false;
    text_add(out, plain, size);
    return true;
}
