/* A container's quota does not hide cores. Threads beyond it use up each period's time early, and then all of
 * them stand still until the next. */
#include "base/cores.h"

#include "base/file.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[HD_PATH_SIZE];
    return hd_path_format(path, "%s/%s", folder, name) ? fopen(path, "re") : NULL;
}

/* The file's first two numbers. Those that are missing are 0, as is "max". */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char text[64] = "", *rest;
    FILE *file = open_in(folder, name);
    if (file && !fgets(text, sizeof text, file))
        *text = 0;
    if (file)
        fclose(file);
    numbers[0] = strtoll(text, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int quota_in(const char *folder, int version)
{
    long long first[2], second[2];
    read_numbers(folder, version == 2 ? "cpu.max" : "cpu.cfs_quota_us", first);
    if (version == 1)
        read_numbers(folder, "cpu.cfs_period_us", second);
    long long quota = first[0], period = version == 2 ? first[1] : second[0];
    return quota > 0 && period > 0 && quota / period < INT_MAX ? (int)((quota - 1) / period + 1) : INT_MAX;
}

static bool lists_cpu(const char *names)
{
    for (const char *at = names; (at = strstr(at, "cpu")); at++)
        if ((at == names || at[-1] == ',') && (!at[3] || at[3] == ','))
            return true;
    return false;
}

/* mountinfo spells a space as \040. */
static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = (char)(escaped ? (from[1] - '0') * 64 + (from[2] - '0') * 8 + from[3] - '0' : *from);
        from += escaped ? 4 : 1;
    }
    *to = 0;
    return text;
}

typedef struct {
    const char *shown; /* the group that is at the mount point: in a container, often its own */
    const char *point;
} mount;

/* A line is "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS". */
static bool read_mount(char *line, int version, mount *found)
{
    char *system = strstr(line, " - "), *fields[5], *rest;
    if (!system)
        return false;
    const char *type = strtok_r(system + 3, " \n", &rest);
    strtok_r(NULL, " \n", &rest);
    const char *options = strtok_r(NULL, " \n", &rest);
    if (!options || strcmp(type, version == 2 ? "cgroup2" : "cgroup") != 0 ||
        (version == 1 && !lists_cpu(options)))
        return false;
    for (int i = 0; i < 5; i++)
        if (!(fields[i] = strtok_r(i ? NULL : line, " ", &rest)))
            return false;
    *found = (mount){unescape(fields[3]), unescape(fields[4])};
    return true;
}

static int quota_under(const char *root, mount mounted, const char *group, int version)
{
    size_t shown = strcmp(mounted.shown, "/") == 0 ? 0 : strlen(mounted.shown);
    if (strncmp(group, mounted.shown, shown) != 0 || (group[shown] && group[shown] != '/'))
        return INT_MAX;
    char folder[HD_PATH_SIZE];
    if (!hd_path_format(folder, "%s%s%s/", root, mounted.point, group + shown))
        return INT_MAX;
    int least = INT_MAX;
    for (char *end; (end = strrchr(folder + strlen(root) + strlen(mounted.point), '/'));) {
        *end = 0;
        int quota = quota_in(folder, version);
        least = quota < least ? quota : least;
    }
    return least;
}

static int quota_of_group(const char *root, const char *group, int version)
{
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    hd_blob line = {0};
    int least = INT_MAX;
    for (mount mounted; mounts && getline(&line.data, &line.size, mounts) > 0;) {
        int quota =
            read_mount(line.data, version, &mounted) ? quota_under(root, mounted, group, version) : INT_MAX;
        least = quota < least ? quota : least;
    }
    free(line.data);
    if (mounts)
        fclose(mounts);
    return least;
}

/* A line is "ID:CONTROLLERS:GROUP". Version 2 names no controllers. */
int hd_core_quota(const char *root)
{
    FILE *groups = open_in(root, "proc/self/cgroup");
    hd_blob line = {0};
    int least = INT_MAX;
    while (groups && getline(&line.data, &line.size, groups) > 0) {
        char *group = line.data;
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group || (*controllers && !lists_cpu(controllers)))
            continue;
        int quota = quota_of_group(root, strsep(&group, "\n"), *controllers ? 1 : 2);
        least = quota < least ? quota : least;
    }
    free(line.data);
    if (groups)
        fclose(groups);
    return least;
}

int hd_usable_cores(void)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                     : sysconf(_SC_NPROCESSORS_ONLN);
    int quota = hd_core_quota("");
    return cores < 1 ? 1 : cores < quota ? (int)cores : quota;
}
