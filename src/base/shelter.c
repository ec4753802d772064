#include "base/shelter.h"

#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(saved, bottom, size) ((void)0)  // NOLINT(*-reserved-identifier)
#define __sanitizer_finish_switch_fiber(saved, bottom, size) ((void)0) // NOLINT(*-reserved-identifier)
#endif

enum { SPARE_BYTES = 16 << 20, GUARD_BYTES = 1 << 20, USUALLY_ENOUGH_BYTES = 192 << 10 };

/* Calls work(context) with the stack pointer at `top`. It is not swapcontext, which musl lacks, and which
 * makes system calls. The .cfi lines let a debugger walk back to the thread's own stack. */
__attribute__((visibility("hidden"))) void hd_call_on_stack(void *context, void (*work)(void *), char *top);
#define DEFINE_CALL_ON_STACK(instructions)                                                        \
    __asm__(".pushsection .text\n.balign 16\n.globl hd_call_on_stack\n.hidden hd_call_on_stack\n" \
            ".type hd_call_on_stack, %function\nhd_call_on_stack:\n.cfi_startproc\n" instructions \
            ".cfi_endproc\n.size hd_call_on_stack, . - hd_call_on_stack\n.popsection")

#if defined __x86_64__
DEFINE_CALL_ON_STACK("push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\n"
                     "mov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
                     "mov %rdx, %rsp\ncall *%rsi\n"
                     "leave\n.cfi_def_cfa %rsp, 8\nret\n");

static bool has_default_mode(void)
{
    enum { DEFAULT_MXCSR = 0x1f80, EXCEPTION_FLAGS = 0x3f };
    return (__builtin_ia32_stmxcsr() & ~(unsigned)EXCEPTION_FLAGS) == DEFAULT_MXCSR;
}
#elif defined __aarch64__
DEFINE_CALL_ON_STACK(
    "stp x29, x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset 29, -16\n.cfi_offset 30, -8\n"
    "mov x29, sp\n.cfi_def_cfa_register 29\n"
    "mov sp, x2\nblr x1\n"
    "mov sp, x29\nldp x29, x30, [sp], 16\n.cfi_def_cfa 31, 0\nret\n");

static bool has_default_mode(void)
{
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control == 0;
}
#else
void hd_call_on_stack(void *context, void (*work)(void *), char *top)
{
    work(context);
}

static bool has_default_mode(void)
{
    return fegetround() == FE_TONEAREST;
}
#endif

typedef struct {
    uintptr_t bottom, top;
} extent;

/* The main thread's is kept here too, since a library reads a thread's own variables through a call. */
static _Atomic uintptr_t main_bottom = UINTPTR_MAX, main_top;
static _Thread_local extent own;
static bool spares_forbidden;
static void (*announce)(void *bottom, size_t size);
static bool (*spare_is_risky)(void);
static pthread_key_t spare_key;

static void free_spare(void *spare)
{
    munmap(spare, SPARE_BYTES);
}

__attribute__((constructor)) static void make_spare_key(void)
{
    spares_forbidden = pthread_key_create(&spare_key, free_spare) != 0;
}

void hd_announce_spare_stacks(void (*tell)(void *bottom, size_t size))
{
    announce = tell;
}

void hd_forbid_spare_stacks(void)
{
    spares_forbidden = true;
}

void hd_avoid_spare_stacks_when(bool (*is_risky)(void))
{
    spare_is_risky = is_risky;
}

static void measure_own_stack(void)
{
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t size = 1; /* if it cannot be measured, no frame will seem to be on it */
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    own = (extent){(uintptr_t)bottom, (uintptr_t)bottom + size};
    if (syscall(SYS_gettid) == getpid() && !main_top) {
        main_bottom = own.bottom;
        main_top = own.top;
    }
}

/* A frame that is not on the thread's own stack is on the spare one, or on a coroutine's of unknown size. */
static bool has_room(size_t bytes)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (here < main_top && here - bytes > main_bottom)
        return true;
    if (!own.top)
        measure_own_stack();
    return here < own.bottom || here >= own.top || here - own.bottom >= bytes || spares_forbidden;
}

bool hd_is_sheltered(size_t stack_bytes)
{
    return has_room(stack_bytes) && has_default_mode();
}

/* It lasts as long as the thread, and takes memory only as far as it is used. */
static char *own_spare(void)
{
    char *spare = pthread_getspecific(spare_key);
    if (spare)
        return spare;
    spare = mmap(NULL, SPARE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (spare == MAP_FAILED)
        return NULL;
    if (mprotect(spare, GUARD_BYTES, PROT_NONE) == 0 && pthread_setspecific(spare_key, spare) == 0)
        return spare;
    free_spare(spare);
    return NULL;
}

typedef struct {
    hd_status (*work)(void *context, hd_error *err);
    void *context;
    hd_error *err;
    hd_status status;
    void *sanitizers_state;
} errand;

static void run_errand(void *context)
{
    errand *e = context;
    __sanitizer_finish_switch_fiber(NULL, NULL, NULL);
    e->status = e->work(e->context, e->err);
    __sanitizer_start_switch_fiber(NULL, (void *)own.bottom, own.top - own.bottom);
}

static hd_status run_with_room(size_t stack_bytes, errand *e)
{
    if (has_room(stack_bytes) || (has_room(USUALLY_ENOUGH_BYTES) && spare_is_risky && spare_is_risky()))
        return e->work(e->context, e->err);
    char *spare = own_spare();
    if (!spare)
        return hd_fail(e->err, HD_ERR_MEMORY, "out of host memory for a larger stack than this thread's");
    if (announce)
        announce(spare + GUARD_BYTES, SPARE_BYTES - GUARD_BYTES);
    __sanitizer_start_switch_fiber(&e->sanitizers_state, spare, SPARE_BYTES);
    hd_call_on_stack(e, run_errand, spare + SPARE_BYTES);
    __sanitizer_finish_switch_fiber(e->sanitizers_state, NULL, NULL);
    if (announce)
        announce(NULL, 0);
    return e->status;
}

hd_status hd_shelter(size_t stack_bytes, hd_status (*work)(void *context, hd_error *err), void *context,
                     hd_error *err)
{
    errand e = {work, context, .err = err};
    if (has_default_mode())
        return run_with_room(stack_bytes, &e);
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    hd_status status = run_with_room(stack_bytes, &e);
    fesetenv(&callers);
    return status;
}
