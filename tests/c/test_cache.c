/* The kernel cache, in memory and on disk, over a make-believe compiler that counts its calls. */
#include "check.h"
#include "runtime/device.h"
#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

static int compiles, loaded;
static const char *compiler_version = "1";

static hd_status succeed(hd_device *device, hd_error *error)
{
    return HD_OK;
}

static hd_status survey(const hd_settings *settings, hd_device_info *info, hd_error *error)
{
    return HD_OK;
}

static hd_status identify(hd_device *device, hd_hash *identity, hd_error *error)
{
    *identity = (hd_hash){0};
    hd_hash_add_string(identity, compiler_version);
    return HD_OK;
}

static hd_status compile(hd_device *device, const hd_source *source, hd_blob *binary, hd_error *error)
{
    compiles++;
    *binary = (hd_blob){strdup("binary"), strlen("binary")};
    return HD_OK;
}

static hd_status load(hd_device *device, const hd_blob *binary, const char *entry, hd_module *module,
                      hd_error *error)
{
    CHECK(binary->size == strlen("binary") && strcmp(binary->data, "binary") == 0);
    loaded++;
    return HD_OK;
}

static void unload(hd_device *device, hd_module *module)
{
    loaded--;
}

static const hd_backend backend = {.survey = survey,
                                   .open = succeed,
                                   .wait = succeed,
                                   .identify = identify,
                                   .compile = compile,
                                   .load = load,
                                   .unload = unload};
static hd_settings settings = {.cache_megabytes = 1024};
static const hd_source plain = {.text = "text", .entry = "entry"};

/* A device with nothing loaded, as in a new process. */
static hd_device *new_device(void)
{
    hd_device *device;
    CHECK_OK(hd_device_open(&backend, &settings, 0, 0, &device, &err));
    return device;
}

static hd_kernel *get(hd_device *device, hd_source source)
{
    hd_kernel *kernel;
    CHECK_OK(hd_kernel_get(device, &source, &kernel, &err));
    return kernel;
}

static bool must_compile(hd_source source)
{
    int before = compiles;
    get(new_device(), source);
    return compiles > before;
}

static void a_kernel_is_compiled_once(void)
{
    hd_device *device = new_device();
    CHECK(hd_device_cache_is_cold(device));
    hd_kernel *first = get(device, plain);
    CHECK(get(device, plain) == first && compiles == 1 && loaded == 1);
    CHECK(!hd_device_cache_is_cold(device) && !must_compile(plain));
}

static void all_that_shapes_a_binary_is_in_its_key(void)
{
    CHECK(must_compile(plain));
    CHECK(must_compile((hd_source){.text = "other", .entry = "entry"}));
    CHECK(must_compile((hd_source){.text = "text", .entry = "other"}));
    CHECK(must_compile((hd_source){.text = "text", .entry = "entry", .optimize = true}));
    CHECK(must_compile((hd_source){.text = "text", .entry = "entry", .fastmath = true}));
    CHECK(must_compile((hd_source){.text = "text", .entry = "entry", .lineinfo = true}));
    compiler_version = "2";
    CHECK(must_compile(plain));
}

static void a_damaged_entry_is_replaced(void)
{
    CHECK(must_compile(plain));
    char pattern[HD_PATH_SIZE];
    glob_t entries;
    CHECK(hd_path_format(pattern, "%s/*/*", settings.cache_folder) && glob(pattern, 0, NULL, &entries) == 0);
    CHECK(entries.gl_pathc == 1);
    const char *entry = entries.gl_pathv[0];
    for (off_t length = 0; length < (off_t)(strlen("binary") + sizeof(hd_hash)); length++) {
        CHECK(truncate(entry, length) == 0);
        CHECK(must_compile(plain) && !must_compile(plain));
    }
    int file = open(entry, O_WRONLY);
    CHECK(hd_file_write(file, "B", 1) && close(file) == 0);
    CHECK(must_compile(plain) && !must_compile(plain));
}

static void random_damage_never_reaches_the_loader(void)
{
    const hd_hash identity = {1, 2}, key = {3, 4};
    char stored[300], pattern[HD_PATH_SIZE];
    for (size_t i = 0; i < sizeof stored; i++)
        stored[i] = (char)draw(256);
    CHECK(hd_path_format(pattern, "%s/*/*", settings.cache_folder));
    for (int round = 0; round < 2000; round++) {
        hd_blob binary = {stored, (size_t)draw(sizeof stored)}, whole, found;
        hd_disk_cache_store(settings.cache_folder, identity, key, &binary);
        glob_t entries;
        CHECK(glob(pattern, 0, NULL, &entries) == 0 && hd_file_read(AT_FDCWD, entries.gl_pathv[0], &whole));

        char damaged[2 * sizeof stored] = {0};
        size_t size = draw(3) ? whole.size : (size_t)draw(sizeof damaged);
        memcpy(damaged, whole.data, whole.size);
        for (int flips = draw(3); flips; flips--)
            damaged[draw((int)whole.size)] ^= (char)(1 << draw(8));
        int file = open(entries.gl_pathv[0], O_WRONLY | O_TRUNC);
        CHECK(hd_file_write(file, damaged, size) && close(file) == 0);

        bool intact = size == whole.size && memcmp(damaged, whole.data, size) == 0;
        CHECK(hd_disk_cache_load(settings.cache_folder, identity, key, &found) == intact);
        CHECK(!intact || (found.size == binary.size && memcmp(found.data, stored, found.size) == 0));
        free(intact ? found.data : NULL);
        free(whole.data);
        globfree(&entries);
    }
}

static void a_folder_that_others_can_write_is_not_used(void)
{
    CHECK(must_compile(plain));
    struct stat info;
    CHECK(stat(settings.cache_folder, &info) == 0 && (info.st_mode & 0777) == 0700);
    CHECK(chmod(settings.cache_folder, 0777) == 0);
    CHECK(must_compile(plain) && must_compile(plain));
}

static void kernels_work_without_a_folder(void)
{
    CHECK(hd_path_format(settings.cache_folder, "/dev/null/cache"));
    CHECK(must_compile(plain) && must_compile(plain));
    *settings.cache_folder = 0;
    CHECK(must_compile(plain) && must_compile(plain));
}

static void only_released_kernels_are_unloaded(void)
{
    hd_device *device = new_device();
    hd_kernel *held = get(device, plain);
    for (int i = 0; i < 500; i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", i);
        hd_kernel_release(get(device, (hd_source){.text = text, .entry = "entry"}));
    }
    CHECK(loaded < 200 && get(device, plain) == held);
}

static void the_folder_keeps_to_its_size_and_to_what_is_in_use(void)
{
    settings.cache_megabytes = 1; /* 256 blocks of the disk */
    enum { KERNELS = 1000 };
    char text[32], path[HD_PATH_SIZE];
    hd_kernel *kernel;
    CHECK_OK(hd_kernel_get(new_device(), &plain, &kernel, &err));
    CHECK(hd_path_format(path, "%s/notes", settings.cache_folder) && close(creat(path, 0600)) == 0);
    hd_device *device = new_device();
    for (int i = 0; i < KERNELS; i++) {
        snprintf(text, sizeof text, "%d", i);
        CHECK_OK(hd_kernel_get(device, &(hd_source){.text = text, .entry = "entry"}, &kernel, &err));
        if (i % 20 == 0) {
            usleep(5000); /* a file's time is coarse */
            CHECK_OK(hd_kernel_get(new_device(), &plain, &kernel, &err));
        }
    }
    CHECK(compiles == KERNELS + 1 && access(path, F_OK) == 0);
    glob_t found;
    CHECK(hd_path_format(path, "%s/*/*", settings.cache_folder) && glob(path, 0, NULL, &found) == 0);
    CHECK(found.gl_pathc >= 128 && found.gl_pathc <= 256);
    globfree(&found);
}

static void check_with_new_folder(void (*test)(void))
{
    char scratch[HD_PATH_SIZE];
    make_scratch_folder(scratch);
    CHECK(hd_path_format(settings.cache_folder, "%s/not/yet/made", scratch));
    check_in_child(test);
    remove_folder(scratch);
}

int main(void)
{
    check_with_new_folder(a_kernel_is_compiled_once);
    check_with_new_folder(all_that_shapes_a_binary_is_in_its_key);
    check_with_new_folder(a_damaged_entry_is_replaced);
    check_with_new_folder(random_damage_never_reaches_the_loader);
    check_with_new_folder(a_folder_that_others_can_write_is_not_used);
    check_with_new_folder(kernels_work_without_a_folder);
    check_with_new_folder(the_folder_keeps_to_its_size_and_to_what_is_in_use);
    check_with_new_folder(only_released_kernels_are_unloaded);
    return 0;
}
