#include "init/os/env.h"

#include <stdlib.h>
#include <unistd.h>

void env_inherit(struct strings *env)
{
    for (char **entry = environ; *entry; entry++)
        if (strchr(*entry, '='))
            strings_add(env, *entry);
}

static bool is_named(const char *entry, const char *name, size_t length)
{
    return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

const char *env_get(const struct strings *env, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < env->count; i++)
        if (is_named(env->items[i], name, length))
            return env->items[i][length + 1] ? env->items[i] + length + 1 : NULL;
    return NULL;
}

/* `name` may be a whole entry. */
void env_unset(struct strings *env, const char *name)
{
    size_t length = strcspn(name, "=");

    for (size_t i = env->count; i-- > 0;) {
        if (is_named(env->items[i], name, length)) {
            explicit_bzero(env->items[i], strlen(env->items[i]));
            strings_remove(env, i);
        }
    }
}

static void adopt(struct strings *env, char *entry)
{
    env_unset(env, entry);
    strings_adopt(env, entry);
}

void env_put(struct strings *env, const char *entry)
{
    adopt(env, xstrdup(entry));
}

/* By name, and then by place in the list. */
static int compare_places(const void *a, const void *b)
{
    char *const *left = *(char **const *)a, *const *right = *(char **const *)b;
    int order = strncmp(*left, *right, strcspn(*left, "=") + 1);

    return order ? order : left < right ? -1 : 1;
}

void env_put_all(struct strings *env, const struct strings *entries)
{
    size_t kept = 0;

    if (entries->count == 0)
        return;
    strings_add_all(env, entries);
    AUTO_FREE char ***places = xalloc(env->count * sizeof(*places));
    for (size_t i = 0; i < env->count; i++)
        places[i] = &env->items[i];
    qsort(places, env->count, sizeof(*places), compare_places);
    for (size_t i = 0; i + 1 < env->count; i++)
        if (is_named(*places[i + 1], *places[i], strcspn(*places[i], "=")))
            string_wipe(places[i]);
    for (size_t i = 0; i < env->count; i++)
        if (env->items[i])
            env->items[kept++] = env->items[i];
    env->count = kept;
    env->items[kept] = NULL;
}

void env_set(struct strings *env, const char *name, const char *format, ...)
{
    struct text entry = { 0 };
    va_list args;

    text_printf(&entry, "%s=", name);
    va_start(args, format);
    text_vprintf(&entry, format, args);
    va_end(args);
    adopt(env, text_take(&entry));
}

void env_wipe_original(const char *secret)
{
    for (char **entry = environ; *entry; entry++) {
        char *value = strchr(*entry, '=');

        if (value && strstr(value + 1, secret))
            explicit_bzero(value + 1, strlen(value + 1));
    }
}

bool env_switch_is(const char *name, bool on)
{
    const char *value = getenv(name);

    return value && (streq(value, on ? "1" : "0") || streq(value, on ? "true" : "false"));
}
