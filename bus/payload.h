/* Berth's SDKs parse each payload as JSON, and stop reading for good at one that they cannot. This
 * tells those apart without allocating, as no parser that builds a tree could for 8 MiB. */
#pragma once

#include "bus/frame.h"

/* A bit each, so that a subscriber can name those that it takes. */
enum payload_kind {
    PAYLOAD_JSON = 1 << 0, /* or empty */
    PAYLOAD_PYTHON_JSON =
        1 << 1, /* with NaN or Infinity, which Python writes and JavaScript refuses */
    PAYLOAD_OTHER = 1 << 2,
};

#define PAYLOAD_ANY (PAYLOAD_JSON | PAYLOAD_PYTHON_JSON | PAYLOAD_OTHER)

enum payload_kind payload_classify(struct slice payload);
