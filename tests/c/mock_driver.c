/* A libcuda.so.1 for the Python tests. It reports one GPU, on which no context can be made, or
 * MOCK_GPUS of them, which have contexts and no memory.
 *
 * MOCK_INIT is what cuInit returns, and MOCK_VERSION the version of CUDA that it claims. MOCK_WAIT is what
 * a wait for the device, or a query of an event, returns.
 *
 * With MOCK_ARCH, such as 90, a GPU has that compute capability and the usual limits, and with MOCK_MEMORY it
 * hands out addresses. Kernels then compile and launch, but do nothing. The last PTX that was loaded goes to
 * the file that MOCK_IMAGE names. With MOCK_THREADS, a kernel's registers allow a block only that many
 * threads, unless it has launch bounds. MOCK_REFUSES_PTX makes all PTX too new for the driver.
 * MOCK_SHARED is the bytes of shared memory that a multiprocessor has. MOCK_PINNED lets it allocate
 * pinned memory.
 *
 * A test may set `mock_captured` to a stream's handle. The calls that would spoil that capture then count in
 * `mock_spoilers`, and `mock_expire` does what the driver does when the captured graph is destroyed.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int setting(const char *name, int otherwise)
{
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

int cuInit(unsigned flags)
{
    return setting("MOCK_INIT", 0);
}

int cuDriverGetVersion(int *version)
{
    *version = setting("MOCK_VERSION", 13000);
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = setting("MOCK_GPUS", 1);
    return 0;
}

int cuGetErrorName(int result, const char **name)
{
    *name = "CUDA_ERROR_MOCK";
    return 0;
}

int cuDeviceGet(int *gpu, int ordinal)
{
    *gpu = ordinal;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int gpu)
{
    enum {
        MULTIPROCESSORS = 16,
        THREADS = 39,
        MAJOR = 75,
        MINOR = 76,
        SHARED = 81,
        BLOCK_SHARED = 97,
        BLOCKS = 106
    };
    int arch = setting("MOCK_ARCH", 0), shared = arch ? setting("MOCK_SHARED", 48 << 10) : 0;
    const int known[] = {[MULTIPROCESSORS] = arch ? 132 : 0,
                         [THREADS] = arch ? 2048 : 0,
                         [MAJOR] = arch / 10,
                         [MINOR] = arch % 10,
                         [SHARED] = shared,
                         [BLOCK_SHARED] = shared,
                         [BLOCKS] = arch ? 32 : 0};
    *value = attribute <= BLOCKS ? known[attribute] : 0;
    return 0;
}

static int most_threads; /* of the last module that was loaded */

int cuFuncGetAttribute(int *value, int attribute, void *function)
{
    enum { MOST_THREADS = 0 };
    *value = attribute == MOST_THREADS ? most_threads : 0;
    return 0;
}

/* The linker refuses every cubin, as a real one does those of a newer NVRTC. Its result is its last input. */
static char *linked;

int cuLinkAddData_v2(void *linker, int kind, const char *code)
{
    enum { PTX = 1, NO_BINARY_FOR_GPU = 209 };
    if (kind != PTX)
        return NO_BINARY_FOR_GPU;
    free(linked);
    linked = strdup(code);
    return 0;
}

int cuLinkComplete(void *linker, char **image, size_t *size)
{
    *image = linked;
    *size = strlen(linked) + 1;
    return 0;
}

/* NVRTC asks for this, to reach the driver's cache. */
int cuGetExportTable(void)
{
    return 801; /* CUDA_ERROR_NOT_SUPPORTED */
}

int cuModuleLoadData(void **module, const char *image)
{
    if (setting("MOCK_REFUSES_PTX", 0) && strstr(image, ".version"))
        return 222; /* CUDA_ERROR_UNSUPPORTED_PTX_VERSION */
    const char *bound = setting("MOCK_THREADS", 0) ? strstr(image, ".maxntid") : NULL;
    most_threads = bound ? (int)strtol(strchr(bound, ' '), NULL, 10) : setting("MOCK_THREADS", 1024);
    const char *path = getenv("MOCK_IMAGE");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file) {
        fputs(image, file);
        fclose(file);
    }
    return 0;
}

static char contexts[8];
static _Thread_local char *current;

int cuDevicePrimaryCtxRetain(void **context, int gpu)
{
    *context = &contexts[gpu];
    return setting("MOCK_GPUS", 0) ? 0 : 46; /* CUDA_ERROR_DEVICE_UNAVAILABLE */
}

int cuCtxSetCurrent(void *context)
{
    current = context;
    return 0;
}

int cuCtxGetCurrent(void **context)
{
    *context = current;
    return 0;
}

int cuCtxGetDevice(int *gpu)
{
    *gpu = current ? (int)(current - contexts) : -1;
    return current ? 0 : 201; /* CUDA_ERROR_INVALID_CONTEXT */
}

void *_Atomic mock_captured;
_Atomic int mock_spoilers;
static _Thread_local int capture_mode;

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    int earlier = capture_mode;
    capture_mode = *mode;
    *mode = earlier;
    return 0;
}

int cuStreamGetCaptureInfo_v2(void *stream, int *status, unsigned long long *identity)
{
    *status = stream && stream == mock_captured;
    if (identity)
        *identity = 1;
    return 0;
}

static int forbidden_unless_relaxed(void)
{
    enum { RELAXED = 2 };
    mock_spoilers += mock_captured && capture_mode != RELAXED;
    return 0;
}

static int forbidden_on(const void *stream)
{
    mock_spoilers += stream && stream == mock_captured;
    return 0;
}

static void (*expire)(void *);
static void *expired;

int cuUserObjectCreate(void **object, void *context, void (*destroy)(void *))
{
    expire = destroy;
    expired = context;
    return 0;
}

void mock_expire(void)
{
    expire(expired);
}

int cuStreamQuery(void *stream)
{
    return forbidden_unless_relaxed() + forbidden_on(stream);
}

int cuStreamSynchronize(void *stream)
{
    return forbidden_unless_relaxed() + forbidden_on(stream);
}

/* These two are allowed, but a later query of the event is not, nor a wait for live work. */
int cuEventRecord(void *event, void *stream)
{
    return forbidden_on(stream);
}

int cuStreamWaitEvent(void *stream)
{
    return forbidden_on(stream);
}

enum { OUT_OF_MEMORY = 2 };

int cuMemAlloc_v2(size_t *address, size_t size)
{
    enum { ALIGNMENT = 512 };
    static _Atomic size_t next = (size_t)1 << 40;
    forbidden_unless_relaxed();
    size = (size / ALIGNMENT + 1) * ALIGNMENT;
    *address = (next += size) - size;
    return setting("MOCK_MEMORY", 0) ? 0 : OUT_OF_MEMORY;
}

_Atomic int mock_frees;

int cuMemFree_v2(void)
{
    mock_frees++;
    return forbidden_unless_relaxed();
}

int cuMemAllocFromPoolAsync(size_t *address, size_t size)
{
    return cuMemAlloc_v2(address, size);
}

int cuMemFreeAsync(void)
{
    return cuMemFree_v2();
}

/* Every condition has this handle. `mock_handles_passed` counts the kernel nodes that take it first. */
enum { CONDITION_HANDLE = 77 };
int mock_handles_passed;

int cuGraphConditionalHandleCreate(unsigned long long *handle)
{
    *handle = CONDITION_HANDLE;
    return 0;
}

int cuGraphAddKernelNode_v2(void *added, void *graph, void *after, size_t count,
                            unsigned long long **const *node)
{
    enum { PARAMETERS = 5 }; /* the word of CUDA_KERNEL_NODE_PARAMS */
    mock_handles_passed += *node[PARAMETERS][0] == CONDITION_HANDLE;
    return 0;
}

int cuGraphAddNode(void *added, void *graph, void *after, size_t count, void **node)
{
    enum { BODIES = 4 }; /* the word of a conditional node's CUgraphNodeParams */
    static void *bodies[8];
    node[BODIES] = (void *)bodies;
    return 0;
}

int cuMemAllocManaged(void)
{
    return OUT_OF_MEMORY;
}

int cuMemHostAlloc(void **host, size_t size)
{
    *host = setting("MOCK_PINNED", 0) ? malloc(size) : NULL;
    return *host ? 0 : OUT_OF_MEMORY;
}

/* A test that sets this to 1 makes the next wait set it to 2, and last until it is 0 again. */
_Atomic int mock_gate;

int cuCtxSynchronize(void)
{
    mock_spoilers += mock_captured != NULL;
    mock_gate = 2 * mock_gate;
    while (mock_gate)
        sched_yield();
    return setting("MOCK_WAIT", 0);
}

/* Any two events are a millisecond apart. None has passed while a test sets `mock_busy`. */
_Atomic int mock_events, mock_busy;

int cuEventCreate(void **event)
{
    *event = contexts;
    mock_events++;
    return 0;
}

int cuEventDestroy_v2(void)
{
    mock_events--;
    return 0;
}

int cuEventQuery(void)
{
    forbidden_unless_relaxed();
    return mock_busy ? 600 : setting("MOCK_WAIT", 0); /* CUDA_ERROR_NOT_READY */
}

int cuEventElapsedTime(float *milliseconds)
{
    *milliseconds = 1;
    return 0;
}

/* The linker is told to make every other function a name for this one. */
int succeed(void)
{
    return 0;
}
