#include "init/broker/socks.h"

#include <arpa/inet.h>

#define NO_AUTHENTICATION 0
#define NO_METHOD         0xff
#define COMMAND_CONNECT   1
#define ADDRESS_IPV4      1
#define ADDRESS_NAME      3
#define ADDRESS_IPV6      4

size_t socks_parse_greeting(const uint8_t *bytes, size_t length, bool *acceptable)
{
    if (length < 2 || length < 2u + bytes[1])
        return 0;
    *acceptable = memchr(bytes + 2, NO_AUTHENTICATION, bytes[1]);
    return 2u + bytes[1];
}

size_t socks_parse_request(const uint8_t *bytes, size_t length, struct host *target,
                           enum socks_code *code)
{
    char spelled[INET6_ADDRSTRLEN];

    if (length < 5)
        return 0;
    uint8_t type = bytes[3];
    size_t size = type == ADDRESS_IPV4 ? 4 : type == ADDRESS_IPV6 ? 16 : 1u + bytes[4];
    *code = SOCKS_BAD_ADDRESS;
    if (bytes[0] != SOCKS_VERSION ||
        (type != ADDRESS_IPV4 && type != ADDRESS_IPV6 && type != ADDRESS_NAME))
        return length;
    if (length < 4 + size + 2)
        return 0;

    if (type != ADDRESS_NAME)
        inet_ntop(type == ADDRESS_IPV4 ? AF_INET : AF_INET6, bytes + 4, spelled, sizeof(spelled));
    const char *fault = type == ADDRESS_NAME
                            ? host_parse_name(target, (const char *)bytes + 5, bytes[4])
                            : host_parse_name(target, spelled, strlen(spelled));
    target->port = (uint16_t)(bytes[4 + size] << 8 | bytes[5 + size]);
    if (bytes[1] != COMMAND_CONNECT)
        *code = SOCKS_BAD_COMMAND;
    else if (!fault && target->port)
        *code = SOCKS_SUCCEEDED;
    return 4 + size + 2;
}

void socks_write_choice(struct text *out, bool acceptable)
{
    text_add(out, (uint8_t[]){ SOCKS_VERSION, acceptable ? NO_AUTHENTICATION : NO_METHOD }, 2);
}

void socks_write_reply(struct text *out, enum socks_code code)
{
    text_add(out, (uint8_t[10]){ SOCKS_VERSION, (uint8_t)code, 0, ADDRESS_IPV4 }, 10);
}
