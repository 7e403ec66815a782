#include "init/plan/stand_in.h"

#include "init/log/refuse.h"
#include "init/os/memory.h"
#include "policy/stand_in_mark.h"

#define RANDOM_MIN 8
#define LENGTH_MAX 8192

const char *credential_fault(const char *value)
{
    if (strlen(value) < RANDOM_MIN || strlen(value) > LENGTH_MAX)
        return "is shorter than 8 bytes, which could not be told from other text, or over 8192";
    for (const char *c = value; *c; c++)
        if ((uint8_t)*c < ' ' || *c == 0x7f)
            return "has a line break or control character, which no header can carry";
    return NULL;
}

char *stand_in_for(const char *value)
{
    /* Only these are copied, so no part of an unknown kind of key is given away. */
    static const char *const prefixes[] = {
        "sk-ant-api03-", "sk-ant-oat01-", "sk-ant-",  "sk-proj-", "sk-svcacct-", "sk-or-v1-",
        "sk-",           "sk_live_",      "sk_test_", "rk_live_", "rk_test_",    "github_pat_",
        "ghp_",          "gho_",          "ghu_",     "ghs_",     "ghr_",        "glpat-",
        "xoxb-",         "xoxp-",         "xapp-",    "hf_",      "npm_",        "pypi-",
        "gsk_",          "xai-",          "AIza",     "SG.",      "dop_v1_",     "lin_api_",
        "tvly-",         "r8_",           "Bearer ",  "AKIA",     "ASIA",
    };

    size_t length = strlen(value), kept = 0;
    char *stand_in = xalloc(length + 1);

    for (size_t i = 0; i < COUNT_OF(prefixes) && kept == 0; i++)
        if (starts_with(value, prefixes[i]) && strlen(prefixes[i]) + RANDOM_MIN <= length)
            kept = strlen(prefixes[i]);
    memcpy(stand_in, value, kept);
    must_succeed(random_letters(stand_in + kept, length - kept), "get random numbers");
    stand_in_mark(stand_in + kept, length - kept);
    return stand_in;
}
