/* What passes between init and a helper. The helper's first configuration is a memory file on
 * descriptor 0. Descriptor 1 is its channel to init. The bus, the broker and the relay exit when
 * that closes. */
#pragma once

#include <signal.h>

#include "bus/server.h"
#include "init/os/budget.h"
#include "policy/policy.h"

#define HELPER_CONFIG  0
#define HELPER_CHANNEL 1

/* Deliver what is in hand, then exit. It kills a helper that has not finished starting. */
#define SIGNAL_FINISH SIGUSR1

#define ASK_PATIENCE  60.0
#define NOTE_TEXT_MAX 2048

enum note_kind {
    NOTE_ASK,      /* to init: `text` awaits the operator */
    NOTE_WITHDRAW, /* to init: the client has gone */
    NOTE_DENIED,   /* to init: `text` is the capability that was missing */
    NOTE_USED,     /* to init, while learning: `text` is a capability that was needed */
    NOTE_APPROVED, /* to the broker */
    NOTE_REJECTED,
    NOTE_UNANSWERED,
    NOTE_CONFIGURE, /* to any helper, with a memory file: a configuration to replace its own */
    NOTE_ALLOWED,   /* to init, while an operator watches: `text` is a decision */
    NOTE_REFUSED,
    NOTE_GRANTED, /* to init: a new grant has answered the question */
};

/* The only message of those three. PID 1 reads nothing of any other size from them. */
struct note {
    uint32_t kind;
    uint32_t app;
    uint64_t ticket;
    char text[NOTE_TEXT_MAX];
};

/* What one app has had of the broker. */
struct broker_usage {
    uint64_t connections; /* open now */
    uint64_t accepted, refused;
    uint64_t hosts_allowed, hosts_denied;
    uint64_t requests_allowed, requests_denied;
    struct meter origins;
};

/* In a memory file that helpers map and init reads, so the counts outlast a helper. */
struct counters {
    struct bus_counters bus;
    struct bus_usage bus_apps[APPS_MAX];
    struct broker_counters {
        struct broker_usage apps[APPS_MAX];
        uint64_t strangers; /* connections that came from no app */
    } broker;
};
