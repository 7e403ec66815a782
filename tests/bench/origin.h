/* A request to the origin is one size_t. The answer is that many bytes of an endless stream. */
#pragma once

#define STREAM_PERIOD 262139
#define STREAM_SEED   1
