/* The arena, the string builder, the hash, paths and files. */
#include "base/text.h"
#include "check.h"

#include <fcntl.h>

static void build_then_fail(void *arena)
{
    HD_LIST(int) numbers = {0};
    hd_text text = {.arena = arena};
    for (int i = 0; i < 100000; i++) {
        HD_PUSH(arena, numbers, i);
        hd_text_format(&text, "%d", i % 10);
    }
    HD_EACH (number, numbers)
        CHECK(hd_text_string(&text)[number] == '0' + number % 10);
    CHECK(strlen(hd_text_string(&text)) == (size_t)numbers.count);

    hd_text literal = {.arena = arena};
    hd_text_add_quoted(&literal, "\"\\\n\xff");
    CHECK(!strpbrk(hd_text_string(&literal), "\n\xff") && strncmp(hd_text_string(&literal), "\"\\", 2) == 0);
    hd_arena_fail(arena, HD_ERR_TYPING, "gave up at %d", numbers.count);
}

static void work_in_an_arena_can_be_abandoned(void)
{
    hd_arena arena = {0};
    CHECK_FAILS(hd_arena_run(&arena, build_then_fail, &arena, &err), HD_ERR_TYPING, "gave up at 100000");
    hd_arena_free(&arena);
}

static hd_hash hash_of(const char *first, const char *second)
{
    hd_hash hash = {0};
    hd_hash_add_string(&hash, first);
    hd_hash_add_string(&hash, second);
    return hash;
}

static void hash_is_siphash(void)
{
    /* SipHash's own vector for the key 00 01 ... 0f and no input. */
    hd_hash hash = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    hd_hash_add(&hash, "", 0);
    CHECK(hd_hash_equal(hash, (hd_hash){0xe6a825ba047f81a3, 0x930255c71472f66d}));
}

static void hash_sees_every_byte_and_every_boundary(void)
{
    CHECK(!hd_hash_equal(hash_of("ab", "c"), hash_of("a", "bc")));
    char text[] = "long enough for two words and a tail";
    hd_hash original = hash_of(text, "");
    for (char *byte = text; *byte; byte++) {
        *byte ^= 1;
        CHECK(!hd_hash_equal(original, hash_of(text, "")));
        *byte ^= 1;
    }
    CHECK(hd_hash_equal(original, hash_of(text, "")));
}

static void paths_are_never_cut_short(void)
{
    char path[HD_PATH_SIZE];
    CHECK(hd_path_format(path, "%*s", HD_PATH_SIZE - 1, ""));
    CHECK(!hd_path_format(path, "%*s", HD_PATH_SIZE, ""));
}

static void files_are_found_only_under_absolute_folders(void)
{
    char folder[HD_PATH_SIZE], folders[HD_PATH_SIZE], path[HD_PATH_SIZE];
    make_scratch_folder(folder);
    CHECK(chdir(folder) == 0);
    int file = open("name", O_WRONLY | O_CREAT, 0600);
    CHECK(hd_file_write(file, "text", 4) && close(file) == 0);

    CHECK(!hd_path_search(NULL, "name", R_OK, path) && !hd_path_search(":.:", "name", R_OK, path));
    CHECK(hd_path_format(folders, "::%s/missing:%s", folder, folder));
    CHECK(hd_path_search(folders, "name", R_OK, path));
    hd_blob contents;
    CHECK(hd_file_read(AT_FDCWD, path, &contents) && contents.size == 4 &&
          strcmp(contents.data, "text") == 0);
    free(contents.data);
    CHECK(!hd_file_read(AT_FDCWD, "missing", &contents));
    remove_folder(folder);
}

int main(void)
{
    work_in_an_arena_can_be_abandoned();
    hash_is_siphash();
    hash_sees_every_byte_and_every_boundary();
    paths_are_never_cut_short();
    files_are_found_only_under_absolute_folders();
    return 0;
}
