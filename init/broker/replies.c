#include <unistd.h>

#include "init/broker/broker.h"
#include "init/broker/socks.h"
#include "init/log/log.h"
#include "init/os/sockets.h"

#define TRACED_MAX 1024

static const char *reason_for(unsigned status)
{
    switch (status) {
    case 200:
        return "OK";
    case 400:
        return "Bad Request";
    case 403:
        return "Forbidden";
    case 408:
        return "Request Timeout";
    case 431:
        return "Request Header Fields Too Large";
    case 503:
        return "Service Unavailable";
    default:
        return "Bad Gateway";
    }
}

static void write_head(struct text *out, unsigned status, const char *hint, const char *type,
                       size_t length, bool closes)
{
    text_printf(out, "HTTP/1.1 %u %s", status, reason_for(status));
    if (hint)
        text_printf(out, " (%s)", hint);
    text_printf(out, "\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s\r\n", type, length,
                closes ? "Connection: close\r\n" : "");
}

void reply_established(struct session *session)
{
    if (session->purpose == PURPOSE_SOCKS)
        socks_write_reply(&session->client.out, SOCKS_SUCCEEDED);
    else
        text_puts(&session->client.out, "HTTP/1.1 200 Connection Established\r\n\r\n");
}

/* The connection can serve another request if the whole of this one is in hand. */
static bool can_carry_on(struct session *session, unsigned status)
{
    struct http *request = &session->exchange->request;
    AUTO_TEXT struct text dropped = { 0 };

    return session->purpose == PURPOSE_REQUEST && (status == 403 || status == 502) &&
           request->has_head && request->keeps_alive && request->parser.http_minor > 0 &&
           http_parse(request, &session->client.in, &dropped) == PARSED_END;
}

/* For --trace-denials: the tracer sees only a connection to us, and many clients drop our words. */
static void trace_denial(const struct session *session, const char *reason)
{
    static struct strings seen;
    AUTO_FREE char *line = xformat("%s: %s", session->host.name, reason);

    if (seen.count == TRACED_MAX || strings_has(&seen, line))
        return;
    strings_add(&seen, line);
    log_warning(NULL, "denied: the broker refused a request to %s", line);
}

void reply_with(struct session *session, unsigned status, const char *hint, const char *type,
                const char *body)
{
    struct text *out = &session->client.out;

    if (status == 403 && broker.traces_denials)
        trace_denial(session, hint ? hint : body);
    if (session->purpose == PURPOSE_SOCKS) {
        socks_write_reply(out, status == 403 ? SOCKS_NOT_ALLOWED : SOCKS_UNREACHABLE);
        session_enter(session, PHASE_CLOSING);
        return;
    }

    /* Of a refused CONNECT, most clients show the status line and nothing else. */
    bool carries_on = can_carry_on(session, status);
    write_head(out, status, session->purpose == PURPOSE_CONNECT ? hint : NULL, type, strlen(body),
               !carries_on);
    if (!session->exchange->request.has_head ||
        session->exchange->request.parser.method != HTTP_HEAD)
        text_puts(out, body);
    if (carries_on)
        session_await_request(session);
    else
        session_enter(session, PHASE_CLOSING);
}

void reply_refusal(struct session *session, unsigned status, const char *format, ...)
{
    AUTO_TEXT struct text message = { 0 }, body = { 0 };
    va_list args;

    va_start(args, format);
    text_vprintf(&message, format, args);
    va_end(args);
    text_puts_safe(&body, text_string(&message));
    AUTO_FREE char *line = text_take(&body);
    text_printf(&body, "agent-init: %s\n", line);
    reply_with(session, status, line, "text/plain; charset=utf-8", body.data);
}

void reply_and_close(int fd, unsigned status, const char *text)
{
    AUTO_TEXT struct text reply = { 0 };
    char request[4096];

    write_head(&reply, status, text, "text/plain", strlen(text), true);
    text_puts(&reply, text);
    recv(fd, request, sizeof(request), 0); /* Left unread, it would turn the close into a reset. */
    send(fd, reply.data, reply.length, MSG_NOSIGNAL);
    close(fd);
}
