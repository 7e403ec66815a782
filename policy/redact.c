#include "policy/redact.h"

#include <ctype.h>
#include <stdlib.h>

#define BLANKS       " \t\r"
#define ALPHANUMERIC DIGITS LOWERCASE UPPERCASE
#define TOKEN_LENGTH 16 /* The shortest run of letters and digits that passes for a token. */

#define GIT_COUNT "GIT_CONFIG_COUNT"
#define GIT_KEY   "GIT_CONFIG_KEY_"
#define GIT_VALUE "GIT_CONFIG_VALUE_"
#define GIT_LIST  "GIT_CONFIG_PARAMETERS"

/* Sought anywhere in a name, since PGPASSWORD and npm's authToken run their words together. */
static const char secret_names[] =
    "*SECRET* *TOKEN* *PASSWORD* *PASSWD* *PASSPHRASE* *CREDENTIAL* *API_KEY* *APIKEY* "
    "*ACCESS_KEY* *PRIVATE_KEY* *SESSION_KEY* *AUTH* *_KEY *_PAT *_PASS MYSQL_PWD";

/* Whole words that only happen to hold one of those. */
static const char harmless_words[] = "TOKENIZER TOKENIZERS TOKENISER TOKENIZE TOKENIZATION AUTHOR "
                                     "AUTHORS AUTHORED COAUTHOR SECRETARY";

/* Beside one of these, TOKENS are what a language model counts. */
static const char quantities[] = "MAX MIN NUM LIMIT BUDGET COUNT PER";

static const char secret_values[] =
    "*AUTHORIZATION:* *AUTHORIZATION=* *PRIVATE-TOKEN:* *API-KEY:* *API-KEY=*";
static const char secret_git_keys[] = "*.EXTRAHEADER *PASS";
static const char secret_git_values[] = "*PASSWORD=* *TOKEN=*";

static char *in_capitals(const char *string)
{
    char *upper = xstrdup(string);

    for (char *c = upper; *c; c++)
        *c = (char)toupper((uint8_t)*c);
    return upper;
}

static bool matches(const char *globs, const char *string)
{
    AUTO_STRINGS struct strings each = { 0 };

    strings_split(&each, globs, " ");
    for (size_t i = 0; i < each.count; i++)
        if (glob_match(each.items[i], string))
            return true;
    return false;
}

static bool matches_in_any_case(const char *globs, const char *string)
{
    AUTO_FREE char *upper = in_capitals(string);

    return matches(globs, upper);
}

/* MAX_TOKENS is a quantity only if `is_number`: otherwise they may as well be Max's. */
static bool is_secret_name(const char *name, bool is_number)
{
    AUTO_FREE char *upper = in_capitals(name);
    AUTO_STRINGS struct strings words = { 0 };
    AUTO_TEXT struct text rest = { 0 };
    bool counts = false;

    if (!matches(secret_names, upper))
        return false;
    strings_split(&words, upper, "_");
    for (size_t i = 0; i < words.count; i++)
        counts |= matches(quantities, words.items[i]);
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        bool is_counted = counts && is_number && matches("TOKEN TOKENS", word);

        text_puts(&rest, i > 0 || upper[0] == '_' ? "_" : "");
        text_puts(&rest, is_counted || matches(harmless_words, word) ? "WORD" : word);
    }
    return matches(secret_names, text_string(&rest));
}

bool name_looks_secret(const char *name)
{
    return is_secret_name(name, false);
}

static bool has_url_with_login(const char *string)
{
    for (const char *at = string; (at = strstr(at, "://")); at++) {
        AUTO_FREE char *before = xstrndup(string, (size_t)(at - string));
        AUTO_FREE char *authority = xstrndup(at + 3, strcspn(at + 3, "/"));

        /* A user name alone is often a token, except in ssh://git@host. */
        if (glob_match(strstr(before, "http") ? "*@*" : "*:*@*", authority))
            return true;
    }
    return false;
}

static bool is_secret_value(const char *value)
{
    return has_url_with_login(value) || matches_in_any_case(secret_values, value) ||
           strncasecmp(value, "Bearer ", strlen("Bearer ")) == 0;
}

static bool is_secret_git_setting(const char *key, const char *value)
{
    const char *last_dot = strrchr(key, '.');

    return name_looks_secret(last_dot ? last_dot + 1 : key) || has_url_with_login(key) ||
           matches_in_any_case(secret_git_keys, key) || is_secret_value(value) ||
           matches_in_any_case(secret_git_values, value);
}

/* An empty value is a value: it is how git's lists are cleared. */
static const char *value_of(const struct strings *env, const char *name)
{
    for (size_t i = 0; i < env->count; i++)
        if (starts_with(env->items[i], name) && env->items[i][strlen(name)] == '=')
            return env->items[i] + strlen(name) + 1;
    return NULL;
}

static void redact_git_pairs(struct strings *out, const struct strings *env,
                             const struct strings *kept)
{
    const char *given = value_of(env, GIT_COUNT);
    uint64_t count = 0;
    size_t left = 0;

    if (!given || !parse_number(given, UINT32_MAX, &count))
        return;
    for (size_t i = 0; i < smaller(count, env->count); i++) {
        AUTO_FREE char *key_name = xformat(GIT_KEY "%zu", i);
        AUTO_FREE char *value_name = xformat(GIT_VALUE "%zu", i);
        const char *key = value_of(env, key_name), *value = value_of(env, value_name);
        bool is_kept = strings_has(kept, key_name) || strings_has(kept, value_name);

        if (!key || !value || (!is_kept && is_secret_git_setting(key, value)))
            continue;
        strings_adopt(out, xformat(GIT_KEY "%zu=%s", left, key));
        strings_adopt(out, xformat(GIT_VALUE "%zu=%s", left, value));
        left++;
    }
    strings_adopt(out, xformat(GIT_COUNT "=%zu", left));
}

/* Git passes its -c settings on as 'key'='value' 'key=value', quoted as for a shell. */
static void redact_git_list(struct strings *out, const char *list)
{
    AUTO_TEXT struct text left = { 0 };

    while (*(list += strspn(list, " "))) {
        AUTO_TEXT struct text plain = { 0 };
        const char *start = list;

        for (bool quoted = false; *list && (quoted || *list != ' '); list++) {
            if (*list == '\'') {
                quoted = !quoted;
                continue;
            }
            if (!quoted && *list == '\\' && list[1])
                list++;
            text_add(&plain, list, 1);
        }
        const char *setting = text_string(&plain);
        AUTO_FREE char *key = xstrndup(setting, strcspn(setting, "="));
        if (!is_secret_git_setting(key, setting))
            text_printf(&left, "%s%.*s", left.length ? " " : "", (int)(list - start), start);
    }
    if (left.length)
        strings_adopt(out, xformat(GIT_LIST "=%s", left.data));
}

void redact_environment(struct strings *out, const struct strings *env, const struct strings *kept)
{
    for (size_t i = 0; i < env->count; i++) {
        const char *entry = env->items[i];
        AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));
        const char *value = entry + strlen(name) + 1;
        bool is_kept = strings_has(kept, name);

        if (matches(GIT_COUNT " " GIT_KEY "* " GIT_VALUE "*", name))
            continue;
        if (!is_kept && streq(name, GIT_LIST))
            redact_git_list(out, value);
        else if (is_kept ||
                 (!is_secret_value(value) && !is_secret_name(name, made_of(value, DIGITS "kKM"))))
            strings_add(out, entry);
    }
    redact_git_pairs(out, env, kept);
}

static char *trimmed(const char *start, size_t length)
{
    while (length > 0 && strchr(BLANKS, *start)) {
        start++;
        length--;
    }
    while (length > 0 && strchr(BLANKS, start[length - 1]))
        length--;
    if (length >= 2 && strchr("\"'", *start) && start[length - 1] == *start)
        return xstrndup(start + 1, length - 2);
    return xstrndup(start, length);
}

static bool could_be_token(const char *segment)
{
    AUTO_FREE char *alone = xstrndup(segment, strcspn(segment, "/"));

    return strlen(alone) >= TOKEN_LENGTH && strpbrk(alone, DIGITS UPPERCASE) &&
           (strpbrk(alone, UPPERCASE) || made_of(alone, DIGITS "abcdef-") ||
            made_of(alone, ALPHANUMERIC));
}

static bool has_port_or_none(const char *authority)
{
    const char *end = authority + strcspn(authority, authority[0] == '[' ? "]" : ":/");

    end += *end == ']';
    if (*end != ':')
        return true;
    size_t digits = strspn(end + 1, DIGITS);
    return digits < strlen("123456") && strchr("/", end[1 + digits]);
}

/* What is left still names the host, so the tool fails there and does not turn to a public one. */
static void add_address(struct text *out, const char *url)
{
    const char *start = strstr(url, "://") + strlen("://"), *host = start;

    /* A password may hold anything, and after a slash comes a package's @scope. */
    for (const char *at = start; (at = strchr(at, '@')); at++)
        if (at[-1] != '/' ||
            (host == start && memchr(start, ':', (size_t)(at - start)) && !has_port_or_none(start)))
            host = at + 1;
    text_add(out, url, (size_t)(start - url));
    AUTO_FREE char *rest = xstrndup(host, strcspn(host, has_port_or_none(host) ? "?#; " : ":"));
    for (char *slash = rest; (slash = strchr(slash, '/')); slash++)
        if (could_be_token(slash + 1))
            slash[1] = '\0';
    text_puts(out, rest);
}

static bool refers_to_variable(const char *value, const struct strings *env)
{
    if (!glob_match("${*}", value))
        return false;
    AUTO_FREE char *name = xstrndup(value + strlen("${"), strlen(value) - strlen("${}"));
    return value_of(env, name);
}

static void redact_setting(struct text *out, const char *line, const char *harmless,
                           const struct strings *env)
{
    size_t split = strcspn(line, "=");
    AUTO_FREE char *key = trimmed(line, split);

    /* A comment may be a token that was put aside. */
    if (!*key || strchr("#;", *key))
        return;
    const char *after = line[split] ? line + split + 1 : "true";
    bool has_login = strchr(after, '@'); /* which a # or ; may be part of */
    AUTO_FREE char *value = trimmed(after, strcspn(after, has_login ? "" : "#;"));
    bool is_known = matches(harmless, key);
    bool is_plain_key = made_of(key, LOWERCASE "-");
    bool is_number = made_of(value, DIGITS) && strlen(value) < strlen("123456");

    if (is_known && strstr(value, "://")) {
        text_printf(out, "%s=", key);
        add_address(out, value);
        text_puts(out, "\n");
    } else if ((is_known && (!has_login || !strpbrk(value, "#;"))) ||
               refers_to_variable(value, env) || (is_plain_key && matches("true false", value)) ||
               (is_plain_key && is_number && !name_looks_secret(key))) {
        text_printf(out, "%s=%s\n", key, value);
    }
}

void redact_settings(struct text *out, const char *source, const char *harmless,
                     const struct strings *env)
{
    AUTO_STRINGS struct strings lines = { 0 };

    /* What follows a [section] is not a setting of the top level. */
    strings_split(&lines, source, "\r\n");
    for (size_t i = 0; i < lines.count && lines.items[i][0] != '['; i++)
        redact_setting(out, lines.items[i], harmless, env);
}
