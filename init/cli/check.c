#include "init/cli/check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "init/cli/page.h"
#include "init/os/env.h"
#include "policy/compile.h"
#include "policy/load.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"

struct check {
    const struct invocation *invocation;
    struct strings env, files;
    struct diags diags;
};

/* An app's folder is where it boots: the current one, unless a manifest is named as an operand. */
static char *app_folder_of(const char *operand)
{
    AUTO_FREE char *parent = path_parent(operand ? operand : "");

    return walk_resolve(parent);
}

static struct policy *load(struct check *check, const char *policy_path, const char *manifest_path,
                           const char *folder)
{
    struct site site = berth_site(&check->env, folder);

    if (manifest_path)
        strings_add(&check->files, manifest_path);
    if (policy_path)
        strings_add(&check->files, policy_path);
    return policy_load(policy_path, manifest_path, &check->invocation->settings.allow, &site,
                       &check->diags);
}

static bool passes(const struct check *check)
{
    return check->diags.errors == 0 && !(check->invocation->strict && check->diags.warnings);
}

static void print_diags(const struct diags *diags)
{
    struct page page = { .fd = STDERR_FILENO };

    for (const struct diag *diag = diags->items; diag < diags->items + diags->count; diag++) {
        AUTO_TEXT struct text line = { 0 };

        diag_format(&line, diag);
        page_line(&page, diag->is_error ? BAD : CAUTION, "%s", line.data);
        if (diag->fix)
            page_line(&page, PLAIN, "  fix: %s", diag->fix);
    }
    if (diags->errors + diags->warnings > diags->count)
        page_line(&page, PLAIN, "and %zu more", diags->errors + diags->warnings - diags->count);
    page_print(&page);
}

static void print_json(const struct check *check)
{
    struct text document = { 0 };
    struct json json = { .out = &document };

    json_open_map(&json, NULL);
    json_bool(&json, "ok", passes(check));
    json_strings(&json, "files", &check->files);
    diags_write(&json, "errors", &check->diags, true);
    diags_write(&json, "warnings", &check->diags, false);
    json_close(&json);
    print_document(&document);
}

static void print_summary(const struct check *check)
{
    const struct diags *diags = &check->diags;
    struct page page = { .fd = passes(check) ? STDOUT_FILENO : STDERR_FILENO };
    AUTO_TEXT struct text files = { 0 };

    strings_join(&files, &check->files, ", ");
    page_add(&page, passes(check) ? GOOD : BAD, passes(check) ? "ok" : "failed");
    page_add(&page, PLAIN, "%s%s", files.length ? ": " : "", text_string(&files));
    if (diags->errors || diags->warnings)
        page_add(&page, PLAIN, " (%zu error%s, %zu warning%s)", diags->errors,
                 diags->errors == 1 ? "" : "s", diags->warnings, diags->warnings == 1 ? "" : "s");
    page_break(&page);
    page_print(&page);
}

static void check_default_pair(struct check *check)
{
    AUTO_FREE char *policy_path = NULL, *manifest_path = NULL, *folder = app_folder_of(NULL);

    struct berth berth = berth_read(&check->env);
    plan_default_files(&check->invocation->settings, &berth, &policy_path, &manifest_path);
    if (policy_path || manifest_path) {
        policy_free(load(check, policy_path, manifest_path, folder));
        return;
    }
    check->diags.file = folder;
    diag_error(&check->diags, 0, "", "there is no berth.yml or .berth/capability-policy.json here");
    diag_fix(&check->diags, "run this in the app's folder, or name the file");
}

int mode_check(const struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    struct check check = { .invocation = invocation };

    env_inherit(&check.env);
    if (invocation->operands.count == 0 || settings->policy_path || settings->manifest_path)
        check_default_pair(&check);
    for (size_t i = 0; i < invocation->operands.count; i++) {
        const char *path = invocation->operands.items[i];
        AUTO_FREE char *folder = app_folder_of(path);
        const char *extension = strrchr(path, '.');
        bool is_policy = extension && strcasecmp(extension, ".json") == 0;

        policy_free(load(&check, is_policy ? path : NULL, is_policy ? NULL : path, folder));
    }
    if (settings->json) {
        print_json(&check);
    } else {
        print_diags(&check.diags);
        if (!settings->quiet)
            print_summary(&check);
    }
    return passes(&check) ? EXIT_YES : EXIT_NO;
}

static int make_folders(const char *folder)
{
    AUTO_FREE char *parent = path_parent(folder);

    if (access(folder, F_OK) == 0 || streq(parent, folder))
        return 0;
    int r = make_folders(parent);
    return r == 0 && mkdir(folder, 0755) < 0 && errno != EEXIST ? -errno : r;
}

static int write_policy(const char *path, const struct text *contents, const char *manifest_path)
{
    AUTO_FREE char *folder = path_parent(path);
    struct stat target, manifest;

    /* Renaming over /dev/stdout would replace the link itself. */
    if (stat(path, &target) == 0 && (!S_ISREG(target.st_mode) || starts_with(path, "/dev/std") ||
                                     starts_with(path, "/dev/fd/") || path_within(path, "/proc"))) {
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);

        return fd < 0 ? -errno : fd_write_all(fd, contents->data, contents->length);
    }
    if (stat(path, &target) == 0 && stat(manifest_path, &manifest) == 0 &&
        target.st_dev == manifest.st_dev && target.st_ino == manifest.st_ino)
        return -EEXIST;
    umask(022); /* The app reads it under another uid. */
    int r = make_folders(folder);
    return r < 0 ? r : file_replace(path, contents, 0644, (uid_t)-1, (gid_t)-1);
}

/* Berth's tests look for this line. */
static void announce(const struct policy *policy, const char *path)
{
    struct page page = { .fd = STDERR_FILENO };
    AUTO_FREE char *summary = policy_summary(policy);

    page_line(&page, PLAIN, "[berth:capability-policy] wrote %s: %s", path, summary);
    page_print(&page);
}

static const char *first_of(const char *a, const char *b, const char *c)
{
    return a ? a : b ? b : c;
}

int mode_compile(const struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    const char *operand = invocation->operands.count ? invocation->operands.items[0] : NULL;
    AUTO_FREE char *folder = app_folder_of(operand), *usual = path_join(folder, POLICY_FILE);
    struct check check = { .invocation = invocation };
    AUTO_TEXT struct text contents = { 0 };

    env_inherit(&check.env);
    const char *manifest =
        first_of(operand, settings->manifest_path, berth_read(&check.env).manifest);
    const char *output =
        first_of(invocation->output, settings->policy_path, berth_read(&check.env).policy);
    manifest = manifest ? manifest : MANIFEST_FILE;
    output = output ? output : usual;

    AUTO_POLICY struct policy *policy = load(&check, NULL, manifest, folder);
    bool to_stdout = streq(output, "-");
    if (passes(&check))
        policy_format(&contents, policy);
    if (contents.length + to_stdout > FILE_SIZE_MAX) {
        check.diags.file = manifest;
        diag_error(&check.diags, 0, "", "its policy would be larger than the limit of 1 MiB");
        diag_fix(&check.diags, "use fewer or shorter capabilities and rules");
    }
    int r = passes(&check) && !to_stdout ? write_policy(output, &contents, manifest) : 0;
    if (r < 0) {
        check.diags.file = output;
        diag_error(&check.diags, 0, "", "cannot write it: %s",
                   r == -EEXIST ? "it is the manifest" : strerror(-r));
        diag_fix(&check.diags, "choose another file with -o");
    }
    if (settings->json && !(to_stdout && passes(&check)))
        print_json(&check);
    else
        print_diags(&check.diags);
    if (!passes(&check))
        return EXIT_NO;
    if (to_stdout)
        print_document(&contents);
    else if (!settings->quiet && !settings->json)
        announce(policy, output);
    return EXIT_YES;
}
