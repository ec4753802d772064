/* A container's quota, read from a made-up /proc and /sys. */
#include "base/cores.h"
#include "check.h"

#include <limits.h>
#include <sys/stat.h>

static char root[HD_PATH_SIZE];

static void put(const char *name, const char *text)
{
    char path[HD_PATH_SIZE];
    CHECK(hd_path_format(path, "%s/%s", root, name));
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void the_least_quota_of_a_nest_counts(void)
{
    put("proc/self/cgroup", "0::/pod/job\n");
    put("proc/self/mountinfo", "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "30 20 0:26 / /sys/my\\040groups rw shared:9 - cgroup2 cgroup2 rw\n");
    put("sys/my groups/pod/job/cpu.max", "max 100000\n");
    CHECK(hd_core_quota(root) == INT_MAX);
    put("sys/my groups/pod/cpu.max", "250000 100000\n");
    CHECK(hd_core_quota(root) == 3);
    put("sys/my groups/pod/job/cpu.max", "800000 100000\n");
    CHECK(hd_core_quota(root) == 3);
    put("sys/my groups/pod/job/cpu.max", "1000 100000\n");
    CHECK(hd_core_quota(root) == 1);
}

static void a_container_sees_its_own_group_as_the_root(void)
{
    put("proc/self/cgroup", "0::/\n");
    put("sys/my groups/cpu.max", "400000 100000\n");
    CHECK(hd_core_quota(root) == 4);
}

static void version_1_has_a_tree_for_each_controller(void)
{
    put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc/inner\n0::/\n");
    put("proc/self/mountinfo", "31 20 0:27 / /sys/cpuset rw - cgroup cgroup rw,cpuset\n"
                               "32 20 0:28 /docker/abc /sys/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
    put("sys/cpuset/cpu.cfs_quota_us", "1\n");
    put("sys/cpuset/cpu.cfs_period_us", "1\n");
    put("sys/cpu/inner/cpu.cfs_quota_us", "-1\n");
    put("sys/cpu/inner/cpu.cfs_period_us", "100000\n");
    CHECK(hd_core_quota(root) == INT_MAX);
    put("sys/cpu/cpu.cfs_quota_us", "100000\n");
    put("sys/cpu/cpu.cfs_period_us", "50000\n");
    CHECK(hd_core_quota(root) == 2);
}

static void nonsense_is_no_quota(void)
{
    put("sys/cpu/cpu.cfs_period_us", "0\n");
    CHECK(hd_core_quota(root) == INT_MAX);
    put("proc/self/cgroup", "\n:\n0::\nwords");
    put("proc/self/mountinfo", " - \n1 - cgroup2 a b\n\n");
    CHECK(hd_core_quota(root) == INT_MAX);
}

int main(void)
{
    make_scratch_folder(root);
    CHECK(hd_core_quota(root) == INT_MAX);
    the_least_quota_of_a_nest_counts();
    a_container_sees_its_own_group_as_the_root();
    version_1_has_a_tree_for_each_controller();
    nonsense_is_no_quota();
    remove_folder(root);
    CHECK(hd_usable_cores() >= 1);
    return 0;
}
