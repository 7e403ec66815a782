#include "init/ipc/helper_table.h"

#include "policy/paths.h"

const struct helper_type helper_types[HELPER_COUNT] = {
    [HELPER_BUS] = { BUS_NAME, 9001, FILTER_BUS },
    [HELPER_BROKER] = { BROKER_NAME, 9002, FILTER_BROKER },
    [HELPER_RELAY] = { RELAY_NAME, 9003, FILTER_RELAY },
};
