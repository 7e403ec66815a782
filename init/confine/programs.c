#include "init/confine/programs.h"

#include <ev.h> /* before elf.h, which defines EV_NONE */

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/log/log.h"
#include "policy/util/file.h"

#define USUAL_PATH       "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define INTERPRETERS_MAX 8
#define SHEBANG_MAX      256

char *program_find(const struct boundary *boundary, const char *name, const char *search_path)
{
    AUTO_STRINGS struct strings folders = { 0 };
    char *unusable = NULL;

    strings_split(&folders, strchr(name, '/') ? "." : search_path ? search_path : USUAL_PATH, ":");
    for (size_t i = 0; *name && i < folders.count; i++) {
        AUTO_FREE char *folder = path_join(boundary->folder, folders.items[i]);
        AUTO_FREE char *path =
            path_join(streq(folders.items[i], ".") ? boundary->folder : folder, name);
        struct stat status;

        if (stat(path, &status) < 0)
            continue;
        AUTO_FREE char *real = walk_resolve(path);
        if (S_ISREG(status.st_mode) && identity_may_reach(&boundary->identity, real, X_OK)) {
            free(unusable);
            return xstrdup(path);
        }
        if (!unusable)
            unusable = xstrdup(path);
    }
    return unusable;
}

static char *elf_loader(int fd, const Elf64_Ehdr *header)
{
    for (size_t i = 0; i < header->e_phnum; i++) {
        char loader[PATH_MAX] = "";
        Elf64_Phdr segment;

        if (pread(fd, &segment, sizeof(segment), (off_t)(header->e_phoff + i * sizeof(segment))) !=
            sizeof(segment))
            break;
        if (segment.p_type == PT_INTERP &&
            pread(fd, loader, smaller(segment.p_filesz, PATH_MAX - 1), (off_t)segment.p_offset) > 0)
            return loader[0] == '/' ? xstrdup(loader) : NULL;
    }
    return NULL;
}

/* Adds what the kernel, or `env`, runs next when `real` is executed. */
static void add_interpreters(const struct boundary *boundary, const char *real,
                             const char *search_path, struct strings *chain)
{
    AUTO_CLOSE int fd = open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    AUTO_STRINGS struct strings words = { 0 };
    union {
        Elf64_Ehdr elf;
        char text[SHEBANG_MAX + 1];
    } start = { .text = "" };
    char *next = NULL;

    if (fd < 0 || pread(fd, &start, SHEBANG_MAX, 0) < 0)
        return;
    if (starts_with(start.text, ELFMAG) && start.elf.e_ident[EI_CLASS] == ELFCLASS64)
        next = elf_loader(fd, &start.elf);
    start.text[strcspn(start.text, "\n")] = '\0';
    if (starts_with(start.text, "#!"))
        strings_split(&words, start.text + 2, " \t\r");
    if (words.count && words.items[0][0] == '/') {
        strings_add(chain, words.items[0]);
        for (size_t i = 1; !next && i < words.count && ends_with(words.items[0], "/env"); i++)
            if (words.items[i][0] != '-' && !strchr(words.items[i], '='))
                next = program_find(boundary, words.items[i], search_path);
    }
    if (next)
        strings_adopt(chain, next);
}

/* The program and all that runs it. What an app can rewrite has no say in what the app is given. */
static void list_chain(const struct boundary *boundary, const char *program,
                       const char *search_path, struct strings *chain)
{
    struct trust trust = boundary_trust(boundary);

    strings_add(chain, program);
    for (size_t i = 0; i < chain->count && i < INTERPRETERS_MAX; i++) {
        AUTO_WALK struct walk walk;
        struct stat status;

        if (walk_open(&walk, chain->items[i], &trust) == 0 && fstat(walk.fd, &status) == 0 &&
            S_ISREG(status.st_mode) && !boundary_find(boundary, walk.real, ACCESS_WRITE))
            add_interpreters(boundary, walk.real, search_path, chain);
    }
}

static bool has_entry(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);

    return access(path, F_OK) == 0;
}

static void grant_read(struct boundary *boundary, const char *path, const char *reason)
{
    AUTO_FREE char *real = walk_resolve(path);

    if (!boundary_find(boundary, real, ACCESS_READ | ACCESS_WRITE))
        boundary_grant(boundary, path, ACCESS_READ, reason);
}

/* PREFIX/bin/program belongs to PREFIX if that looks like an installation and is not a top-level
 * folder or a home, which hold much else. */
static void grant_installation(struct boundary *boundary, const char *program)
{
    AUTO_FREE char *folder = path_parent(program), *prefix = path_parent(folder);
    AUTO_FREE char *above = path_parent(prefix);
    bool broad = streq(above, "/") || streq(above, "/home");

    if ((ends_with(folder, "/bin") || ends_with(folder, "/sbin")) && !streq(prefix, "/") &&
        (has_entry(prefix, "pyvenv.cfg") || (!broad && has_entry(prefix, "lib"))))
        grant_read(boundary, prefix, "the command's installation");
}

void program_grant_reads(struct boundary *boundary, const char *program, const char *search_path)
{
    struct trust trust = boundary_trust(boundary);
    AUTO_STRINGS struct strings chain = { 0 };

    list_chain(boundary, program, search_path, &chain);
    for (size_t i = 0; i < chain.count; i++) {
        AUTO_WALK struct walk walk;

        if (walk_open(&walk, chain.items[i], &trust) < 0)
            continue;
        grant_installation(boundary, chain.items[i]);
        grant_installation(boundary, walk.real);
        grant_read(boundary, walk.real, "the command");
    }
}

void program_grant_listed(struct boundary *boundary, const char *search_path)
{
    static const char *const loaders[] = { "/lib64/ld-linux-x86-64.so.2",
                                           "/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-x86_64.so.1",
                                           "/lib/ld-musl-aarch64.so.1" };
    const struct strings *listed = &boundary->policy->sandbox.exec;

    for (size_t i = 0; i < listed->count; i++) {
        AUTO_FREE char *program = program_find(boundary, listed->items[i], search_path);
        AUTO_STRINGS struct strings chain = { 0 };

        if (!program) {
            log_warning("install it, or remove it from the list",
                        "sandbox.exec names %s, which does not exist", listed->items[i]);
            continue;
        }
        list_chain(boundary, program, search_path, &chain);
        for (size_t j = 0; j < chain.count; j++)
            boundary_grant(boundary, chain.items[j], ACCESS_EXECUTE,
                           j ? "runs a listed program" : NULL);
    }

    /* For listed folders, and programs that we did not look into. */
    for (size_t i = 0; listed->count && i < COUNT_OF(loaders); i++) {
        AUTO_FREE char *real = walk_resolve(loaders[i]);

        if (!boundary_find(boundary, real, ACCESS_EXECUTE))
            boundary_grant(boundary, loaders[i], ACCESS_EXECUTE, "runs a listed program");
    }
}
