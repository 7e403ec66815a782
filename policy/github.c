#include "policy/github.h"

#include "policy/util/lists.h"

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

bool github_route(struct text *out, const char *method, const char *target)
{
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?"));
    const char *action = streq(method, "GET") || streq(method, "HEAD") ? "read" : "write";
    AUTO_STRINGS struct strings segments = { 0 };

    strings_split(&segments, path, "/");
    for (const struct github_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        size_t base = 1 + route->names;

        if (segments.count < base || !streq(segments.items[0], route->first))
            continue;
        if (route->exactly_one && segments.count != base + 1)
            return false;
        if (segments.count > base && route->refined)
            text_printf(out, "github:%s:%s%s", action, route->refined, segments.items[base]);
        else
            text_printf(out, "github:%s:%s", action, route->first);
        return true;
    }
    return false;
}
