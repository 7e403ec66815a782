#include "init/broker/resolver_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "policy/util/file.h"

#define HOSTS_FILE "/etc/hosts"
#define SIZE_LIMIT (16 * FILE_SIZE_MAX)

/* Tells one version of a file from the next. All zero if there is no file. */
struct stamp {
    ino_t inode;
    off_t size;
    struct timespec changed;
};

struct hosts_line {
    struct address address;
    struct strings names;
};

static struct {
    struct stamp hosts_stamp, settings_stamp;
    int version, parsed_version;
    struct hosts_line *hosts;
    size_t host_count;
    struct strings search;
} files = { .version = 1 };

static void add_folder_of(struct strings *out, const char *path)
{
    AUTO_FREE char *target = realpath(path, NULL);
    AUTO_FREE char *folder = target ? path_parent(target) : NULL;

    if (folder)
        strings_add(out, streq(folder, "/") ? target : folder);
}

void resolver_folders(struct strings *out)
{
    strings_add(out, "/etc");
    add_folder_of(out, HOSTS_FILE);
    add_folder_of(out, RESOLV_CONF);
}

static int restamp(const char *path, struct stamp *known)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status = { 0 };

    if (fd < 0 ? errno == EMFILE || errno == ENFILE || errno == ENOMEM : fstat(fd, &status) < 0)
        return -errno;
    struct stamp current = { status.st_ino, status.st_size, status.st_ctim };
    if (memcmp(known, &current, sizeof(current)) != 0)
        files.version++;
    *known = current;
    return 0;
}

int resolver_files_version(void)
{
    int r = restamp(HOSTS_FILE, &files.hosts_stamp);

    if (r == 0)
        r = restamp(RESOLV_CONF, &files.settings_stamp);
    return r < 0 ? r : files.version;
}

/* Each line of either file is a keyword or an address, and then names. */
static void read_lines(const char *path,
                       void (*take)(const char *first, const struct strings *names))
{
    AUTO_TEXT struct text contents = { 0 };
    char *line, *rest = file_read(path, SIZE_LIMIT, &contents) == 0 ? contents.data : NULL;

    while ((line = strsep(&rest, "\n"))) {
        AUTO_STRINGS struct strings words = { 0 }, names = { 0 };
        struct host host;

        line[strcspn(line, "#;")] = '\0';
        strings_split(&words, line, " \t\r");
        for (size_t i = 1; i < words.count; i++)
            if (!host_parse_name(&host, words.items[i], strlen(words.items[i])))
                strings_add(&names, host.name);
        if (words.count)
            take(words.items[0], &names);
    }
}

static void take_hosts_line(const char *first, const struct strings *names)
{
    struct hosts_line line = { 0 };

    if (!address_parse(first, &line.address))
        return;
    strings_add_all(&line.names, names);
    *APPEND(files.hosts, files.host_count) = line;
}

/* The last such line wins. */
static void take_setting(const char *first, const struct strings *names)
{
    if (!streq(first, "search") && !streq(first, "domain"))
        return;
    strings_free(&files.search);
    strings_add_all(&files.search, names);
}

static void parse_if_changed(void)
{
    int version = resolver_files_version();

    if (version < 0 || version == files.parsed_version)
        return;
    files.parsed_version = version;
    while (files.host_count)
        strings_free(&files.hosts[--files.host_count].names);
    free(files.hosts);
    files.hosts = NULL;
    strings_free(&files.search);
    read_lines(HOSTS_FILE, take_hosts_line);
    read_lines(RESOLV_CONF, take_setting);
}

void resolver_search_domains(struct strings *out)
{
    parse_if_changed();
    strings_add_all(out, &files.search);
}

void resolver_names_of(const struct address *address, struct strings *out)
{
    parse_if_changed();
    for (size_t i = 0; i < files.host_count; i++)
        if (memcmp(&files.hosts[i].address, address, sizeof(*address)) == 0)
            strings_add_all(out, &files.hosts[i].names);
}
