#include "policy/util/base64.h"

#include <openssl/evp.h>

void base64_encode(struct text *out, const struct text *plain)
{
    AUTO_FREE uint8_t *encoded = xalloc(plain->length * 4 / 3 + 8);
    int length = EVP_EncodeBlock(encoded, (const uint8_t *)text_string(plain), (int)plain->length);

    text_add(out, encoded, (size_t)length);
}

/* OpenSSL takes "=" for a digit wherever it stands, and counts the padding in its result. */
bool base64_decode(struct text *out, const char *encoded)
{
    size_t digits = strspn(encoded, UPPERCASE LOWERCASE DIGITS "+/");
    size_t padding = strspn(encoded + digits, "=");

    if (padding > 2 || encoded[digits + padding])
        return false;
    AUTO_FREE uint8_t *plain = xalloc(digits + padding);
    int length = EVP_DecodeBlock(plain, (const uint8_t *)encoded, (int)(digits + padding));
    if (length < 0)
        return false;
    text_add(out, plain, (size_t)length - padding);
    return true;
}
