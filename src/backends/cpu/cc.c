#include "backends/cpu/cc.h"

#include "base/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Never -ffast-math, whatever the kernel asks for: linking with it changes how the whole process rounds. */
static const hd_option options[] = {
    {HD_ALWAYS, "-std=gnu11"},
    {HD_IF_OPTIMIZED, "-O3"},
    {HD_IF_BULKY, "-O1"},
    {HD_IF_BULKY, "-fexpensive-optimizations"}, /* or GCC leaves out vzeroupper, and slows its callers */
    {HD_IF_UNOPTIMIZED, "-O0"},
    {HD_IF_LINEINFO, "-g1"},
    {HD_ALWAYS, "-march=native"},
    {HD_ALWAYS, "-ffp-contract=off"},
    {HD_ALWAYS, "-fno-math-errno"},
    {HD_ALWAYS, "-fno-strict-aliasing"},
    {HD_ALWAYS, "-fPIC"},
    {HD_ALWAYS, "-pipe"},
    {HD_ALWAYS, "-w"},
};

enum { MAX_WORDS = 32 };

typedef struct {
    char path[HD_PATH_SIZE], text[HD_PATH_SIZE];
    const char *words[MAX_WORDS]; /* in `text`: $CC may be "ccache gcc -m64" */
    int word_count;
    hd_hash identity;
} compiler;

static compiler *_Atomic found;

static bool find_program(const char *name, char path[HD_PATH_SIZE])
{
    if (strchr(name, '/'))
        return hd_path_format(path, "%s", name) && access(path, X_OK) == 0;
    const char *folders = getenv("PATH");
    return hd_path_search(folders ? folders : "/usr/bin:/bin", name, X_OK, path);
}

static hd_status find_command(compiler *cc, hd_error *err)
{
    const char *variable = getenv("CC");
    if (!hd_path_format(cc->text, "%s", variable ? variable : ""))
        return hd_fail(err, HD_ERR_TOOLCHAIN, "CC is too long");
    char *rest;
    for (char *word = strtok_r(cc->text, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        if (cc->word_count == MAX_WORDS)
            return hd_fail(err, HD_ERR_TOOLCHAIN, "CC has more than %d words", MAX_WORDS);
        cc->words[cc->word_count++] = word;
    }
    if (cc->word_count) {
        if (find_program(cc->words[0], cc->path))
            return HD_OK;
        return hd_fail(err, HD_ERR_TOOLCHAIN, "CC names the C compiler '%s', which cannot be run: %s",
                       cc->words[0], strerror(errno));
    }
    static const char *const names[] = {"cc", "gcc", "clang"};
    for (int i = 0; i < HD_COUNT(names); i++) {
        if (find_program(names[i], cc->path)) {
            cc->words[cc->word_count++] = names[i];
            return HD_OK;
        }
    }
    return hd_fail(
        err, HD_ERR_TOOLCHAIN,
        "running kernels on the CPU needs a C compiler, and the PATH has no cc, gcc or clang. Install "
        "one, or set CC.");
}

/* What -march=native goes by, since one home folder may serve many kinds of machine. */
static void identify_processor(hd_hash *identity)
{
    static const char *const fields[] = {"vendor_id", "cpu family", "model", "flags",
                                         "Features",  "CPU ",       "isa"};
    FILE *info = fopen("/proc/cpuinfo", "re");
    if (!info) {
        char host[256] = "";
        gethostname(host, sizeof host - 1);
        hd_hash_add_string(identity, host);
        return;
    }
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, info) > 1) /* the first core's lines end with an empty one */
        for (int i = 0; i < HD_COUNT(fields); i++)
            if (strncmp(line, fields[i], strlen(fields[i])) == 0)
                hd_hash_add_string(identity, line);
    free(line);
    fclose(info);
}

static void identify_compiler(compiler *cc)
{
    for (int i = 0; i < cc->word_count; i++) {
        char path[HD_PATH_SIZE];
        hd_hash_add_string(&cc->identity, cc->words[i]);
        if (find_program(cc->words[i], path))
            hd_file_identify(path, &cc->identity);
    }
    hd_options_identify(options, HD_COUNT(options), &cc->identity);
    identify_processor(&cc->identity);
}

/* No lock, so nothing for a fork to strand. */
static hd_status find_compiler(hd_error *err)
{
    if (found)
        return HD_OK;
    compiler *cc = calloc(1, sizeof *cc), *none = NULL;
    if (!cc)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    hd_status status = find_command(cc, err);
    if (status == HD_OK)
        identify_compiler(cc);
    if (status != HD_OK || !atomic_compare_exchange_strong(&found, &none, cc))
        free(cc);
    return status; // NOLINT(clang-analyzer-unix.Malloc): `found` keeps it
}

hd_status hd_cc_find(const char **path, hd_error *err)
{
    HD_TRY(find_compiler(err));
    *path = found->path;
    return HD_OK;
}

hd_status hd_cc_identify(hd_hash *identity, hd_error *err)
{
    HD_TRY(find_compiler(err));
    *identity = found->identity;
    return HD_OK;
}

/* One compile's files, in a private folder. */
typedef struct {
    char folder[HD_PATH_SIZE], source[HD_PATH_SIZE], output[HD_PATH_SIZE], log[HD_PATH_SIZE];
} workshop;

static hd_status open_workshop(workshop *shop, hd_error *err)
{
    const char *const parents[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (int i = 0; i < HD_COUNT(parents); i++) {
        if (!parents[i] || *parents[i] != '/' ||
            !hd_path_format(shop->folder, "%s/heddle-XXXXXX", parents[i]) || !mkdtemp(shop->folder))
            continue;
        if (hd_path_format(shop->source, "%s/kernel.c", shop->folder) &&
            hd_path_format(shop->output, "%s/output", shop->folder) &&
            hd_path_format(shop->log, "%s/log", shop->folder))
            return HD_OK;
        rmdir(shop->folder);
    }
    return hd_fail(err, HD_ERR_TOOLCHAIN,
                   "cannot make a temporary folder for the C compiler (%s). Set TMPDIR.", strerror(errno));
}

static void close_workshop(const workshop *shop)
{
    unlink(shop->source);
    unlink(shop->output);
    unlink(shop->log);
    rmdir(shop->folder);
}

static hd_status write_source(const char *path, const char *text, hd_error *err)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool written = file >= 0 && hd_file_write(file, text, strlen(text));
    if ((file >= 0 && close(file) != 0) || !written)
        return hd_fail(err, HD_ERR_TOOLCHAIN, "cannot write %s: %s", path, strerror(errno));
    return HD_OK;
}

static int spawn(const char *path, const char **words, const char *log, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    int problem = posix_spawn_file_actions_init(&actions);
    if (problem)
        return problem;
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    /* A signal that the program ignores or blocks would be so in cc too, which waits for children of its own.
     * In a group of its own it is spared the terminal's Ctrl-C, which the program's handler may not mind. */
    posix_spawnattr_t attributes;
    sigset_t none, needed;
    sigemptyset(&none);
    sigemptyset(&needed);
    sigaddset(&needed, SIGCHLD);
    sigaddset(&needed, SIGTERM);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &needed);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    problem = posix_spawn(child, path, &actions, &attributes, (char *const *)words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

/* `ended` stays 0 if the program reaps children itself; the output then tells. */
static hd_status await_compiler(pid_t child, int *ended, hd_error *err)
{
    /* A signal does not end the wait if it comes just before it, or goes to another thread. */
    enum { MILLISECONDS_BETWEEN_CHECKS = 50 };
    struct pollfd end = {(int)syscall(SYS_pidfd_open, child, 0), .events = POLLIN};
    hd_status status = HD_OK;
    *ended = 0;
    do {
        if (status == HD_OK && (status = hd_check_interrupts(err)) != HD_OK)
            kill(-child, SIGTERM);
        poll(&end, 1, MILLISECONDS_BETWEEN_CHECKS);
    } while (waitpid(child, ended, WNOHANG) == 0);
    close(end.fd);
    return status;
}

static hd_status run(const compiler *cc, const hd_source *source, hd_cc_output kind, const workshop *shop,
                     hd_blob *output, hd_error *err)
{
    HD_TRY(write_source(shop->source, source->text, err));
    const char *const ending[] = {
        kind == HD_CC_LIBRARY ? "-shared" : "-S", "-o", shop->output, shop->source, "-lm", NULL};
    const char *words[MAX_WORDS + HD_COUNT(options) + HD_COUNT(ending)];
    memcpy(words, cc->words, sizeof cc->words);
    int count =
        cc->word_count + hd_options_select(options, HD_COUNT(options), source, words + cc->word_count);
    memcpy(words + count, ending, sizeof ending);
    words[0] = cc->path;

    pid_t child;
    int problem = spawn(cc->path, words, shop->log, &child);
    if (problem)
        return hd_fail(err, HD_ERR_TOOLCHAIN, "the C compiler %s cannot be run: %s", cc->path,
                       strerror(problem));
    int ended;
    HD_TRY(await_compiler(child, &ended, err));
    if (ended == 0 && hd_file_read(AT_FDCWD, shop->output, output))
        return HD_OK;
    if (ended == 0 && errno == ENOMEM)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");

    hd_blob log = {0};
    hd_file_read(AT_FDCWD, shop->log, &log);
    hd_fail(err, HD_ERR_TOOLCHAIN, "the C compiler %s made no output, and ended with %s %d:\n%s", cc->path,
            WIFSIGNALED(ended) ? "signal" : "status",
            WIFSIGNALED(ended) ? WTERMSIG(ended) : WEXITSTATUS(ended), log.data ? log.data : "");
    free(log.data);
    return HD_ERR_TOOLCHAIN;
}

static hd_status compile(const hd_source *source, hd_cc_output kind, hd_blob *output, hd_error *err)
{
    workshop shop;
    HD_TRY(open_workshop(&shop, err));
    hd_status status = run(found, source, kind, &shop, output, err);
    close_workshop(&shop);
    return status;
}

/* The vector extensions that gangs are written in. GCC has had the last of them since version 9. */
static const char gang_probe[] = "typedef int whole __attribute__((vector_size(16)));\n"
                                 "typedef float real __attribute__((vector_size(16)));\n"
                                 "real probe(whole a, whole b)\n"
                                 "{\n"
                                 "    __auto_type mask = (a < b) & 1;\n"
                                 "    return __builtin_convertvector(mask, real);\n"
                                 "}\n";

static atomic_bool lacks_vectors;

static hd_status try_to_compile(const char *text, hd_error *err)
{
    hd_blob output = {0};
    HD_TRY(compile(&(hd_source){.text = text}, HD_CC_ASSEMBLY, &output, err));
    free(output.data);
    return HD_OK;
}

/* Only a failure leads here, so a compiler that has the extensions is never run just to ask it. */
static hd_status probe_vectors(hd_error *err)
{
    hd_error why;
    hd_status status = try_to_compile(gang_probe, &why);
    if (status == HD_ERR_TOOLCHAIN && (status = try_to_compile("int probe;\n", &why)) == HD_OK)
        lacks_vectors = true;
    if (status == HD_ERR_HOST)
        *err = why;
    return err->status;
}

bool hd_cc_lacks_vectors(void)
{
    return lacks_vectors;
}

hd_status hd_cc_compile(const hd_source *source, hd_cc_output kind, hd_blob *output, hd_error *err)
{
    HD_TRY(find_compiler(err));
    hd_status status = compile(source, kind, output, err);
    return status == HD_ERR_TOOLCHAIN && !lacks_vectors ? probe_vectors(err) : status;
}
