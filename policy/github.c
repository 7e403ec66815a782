#include "policy/github.h"

#include "policy/net/target.h"
#include "policy/util/lists.h"

#define NAME "/" GITHUB_ANY_NAME

/* `names` segments follow the first. What comes after them refines the scope. */
static const struct github_route {
    const char *first;
    size_t names;
    const char *refined; /* what goes before the refining segment; NULL if it is ignored */
    bool exactly_one;
} routes[] = {
    { "repos", 2, "", false },        { "user", 0, "user:", false },
    { "users", 1, "users:", false },  { "orgs", 1, "orgs:", false },
    { "gists", 0, NULL, false },      { "notifications", 0, NULL, false },
    { "search", 0, "search:", true },
};

/* # is a number. The first that fits is taken. */
static const struct {
    const char *by_number, *by_name;
} aliases[] = {
    { "/repositories/#", "/repos" NAME NAME },
    { "/user/#", "/users" NAME },
    { "/organizations/#/team/#", "/orgs" NAME "/teams" NAME },
    { "/organizations/#", "/orgs" NAME },
};

static bool add_segment(struct text *path, const char *segment)
{
    AUTO_TEXT struct text read = { 0 };

    text_puts(&read, "/");
    if (!percent_decode(&read, segment, strlen(segment)) || strlen(read.data) != read.length)
        return false;
    text_puts(&read, "/");
    if (streq(read.data, "/../") && path->length)
        text_cut(path, (size_t)(strrchr(path->data, '/') - path->data));
    else if (strstr(read.data, "/../") || strchr(read.data, '\\'))
        return false;
    else if (!streq(read.data, "/./"))
        text_printf(path, "/%s", segment);
    return true;
}

bool github_normalise(struct text *out, const char *target)
{
    const char *query = target + strcspn(target, "?#");
    AUTO_FREE char *written = xstrndup(target, (size_t)(query - target));
    AUTO_STRINGS struct strings segments = { 0 };
    AUTO_TEXT struct text path = { 0 };

    if (target[0] != '/')
        return false;
    strings_split(&segments, written, "/");
    for (size_t i = 0; i < segments.count; i++)
        if (!add_segment(&path, segments.items[i]))
            return false;
    text_puts(out, path.length ? path.data : "/");
    text_add(out, query, strcspn(query, "#"));
    return true;
}

/* Returns what follows the whole segments that fit `form`, or NULL. */
static const char *skip_form(const char *target, const char *form)
{
    for (; *form; form++) {
        size_t length = *form == '#' ? strspn(target, DIGITS) : *target == *form;

        if (length == 0)
            return NULL;
        target += length;
    }
    return strchr("/?", *target) ? target : NULL;
}

bool github_by_name(struct text *out, const char *target)
{
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        const char *rest = skip_form(target, aliases[i].by_number);

        if (rest) {
            text_printf(out, "%s%s", aliases[i].by_name, rest);
            return true;
        }
    }
    return false;
}

/* A ref or a label may have %2F in it. Before the scope is settled, it could shift the segments. */
static bool hides_slash(const struct strings *segments, size_t count)
{
    for (size_t i = 0; i < smaller(count, segments->count); i++)
        if (strcasestr(segments->items[i], "%2f"))
            return true;
    return false;
}

bool github_route(struct text *out, const char *method, const char *target)
{
    AUTO_TEXT struct text named = { 0 };

    if (github_by_name(&named, target))
        target = named.data;
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?"));
    const char *action = streq(method, "GET") || streq(method, "HEAD") ? "read" : "write";
    AUTO_STRINGS struct strings segments = { 0 };

    strings_split(&segments, path, "/");
    for (const struct github_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        size_t base = 1 + route->names;

        if (segments.count < base || !streq(segments.items[0], route->first))
            continue;
        if (hides_slash(&segments, base + 1) || (route->exactly_one && segments.count != base + 1))
            return false;
        if (segments.count > base && route->refined)
            text_printf(out, "github:%s:%s%s", action, route->refined, segments.items[base]);
        else
            text_printf(out, "github:%s:%s", action, route->first);
        return true;
    }
    return false;
}
