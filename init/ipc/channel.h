/* What passes between init and its services.
 *
 * A service is this same binary, executed afresh with an empty environment, so that it holds none
 * of the container's secrets. Its configuration is JSON on descriptor 0, and descriptor 1 is its
 * channel to init. It exits when that channel closes. */
#pragma once

#include <signal.h>

#include "bus/server.h"

#define SERVICE_FLAG    "--internal-service"
#define SERVICE_CONFIG  0
#define SERVICE_CHANNEL 1

/* Deliver what is in hand, then exit. It kills a service that has not finished starting. */
#define SIGNAL_FINISH SIGUSR1

/* Where a container asks --serve-egress for the policy, the CA and the stand-ins. */
#define REMOTE_BOOT_PATH "/agent-init/boot"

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
};

/* The only message. PID 1 reads nothing of any other size from a service. */
struct note {
    uint32_t kind;
    uint32_t app;
    uint64_t ticket;
    char text[NOTE_TEXT_MAX];
};

/* In a memory file that services map and init reads for --status. */
struct counters {
    struct bus_counters bus;
    struct broker_counters {
        uint64_t connections; /* open now */
        uint64_t allowed;
        uint64_t denied;
    } broker;
};
