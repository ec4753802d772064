// The kernels of kernels.py as a CUDA C programmer writes them: `__restrict__` pointers and `int` indices.
// Each takes its twin's arguments, then the lengths that its twin reads from the arrays.
constexpr int TILE = 16, BLOCK = 256;

extern "C" __global__ void saxpy(float a, const float *__restrict__ x, float *__restrict__ y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}

extern "C" __global__ void stencil(const float *__restrict__ u, float *__restrict__ v, int n)
{
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (0 < i && i < n - 1 && 0 < j && j < n - 1)
        v[i * n + j] =
            0.25f * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]);
}

extern "C" __global__ void naive_matmul(const float *__restrict__ a, const float *__restrict__ b,
                                        float *__restrict__ c, int n)
{
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < n && j < n) {
        float total = 0;
        for (int k = 0; k < n; k++)
            total += a[i * n + k] * b[k * n + j];
        c[i * n + j] = total;
    }
}

extern "C" __global__ void tiled_matmul(const float *__restrict__ a, const float *__restrict__ b,
                                        float *__restrict__ c, int n)
{
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int j = blockIdx.x * blockDim.x + x, i = blockIdx.y * blockDim.y + y;
    float total = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = a[i * n + start + x];
        right[y][x] = b[(start + y) * n + j];
        __syncthreads();
        for (int k = 0; k < TILE; k++)
            total += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[i * n + j] = total;
}

extern "C" __global__ void stencil_3d(const float *__restrict__ u, float *__restrict__ v, int n)
{
    int k = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    int i = blockIdx.z * blockDim.z + threadIdx.z, at = (i * n + j) * n + k;
    if (0 < i && i < n - 1 && 0 < j && j < n - 1 && 0 < k && k < n - 1)
        v[at] = 0.125f * (u[at - n * n] + u[at + n * n] + u[at - n] + u[at + n] + u[at - 1] + u[at + 1]) +
                0.25f * u[at];
}

extern "C" __global__ void transpose(const float *__restrict__ a, float *__restrict__ b, int n)
{
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < n && j < n)
        b[j * n + i] = a[i * n + j];
}

extern "C" __global__ void histogram(const float *__restrict__ x, int *__restrict__ counts, int n, int bins)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int at = (int)(x[i] * (float)bins);
        if (0 <= at && at < bins)
            atomicAdd(counts + at, 1);
    }
}

extern "C" __global__ void tree_reduction(const float *__restrict__ x, float *__restrict__ sums, int n)
{
    __shared__ float partial[BLOCK];
    int i = blockIdx.x * blockDim.x + threadIdx.x, t = threadIdx.x;
    partial[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (t < step)
            partial[t] += partial[t + step];
        __syncthreads();
    }
    if (t == 0)
        sums[blockIdx.x] = partial[0];
}

extern "C" __global__ void softmax(const float *__restrict__ x, float *__restrict__ y, int rows, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows) {
        float largest = x[i * n], total = 0;
        for (int j = 1; j < n; j++)
            largest = fmaxf(largest, x[i * n + j]);
        for (int j = 0; j < n; j++)
            total += expf(x[i * n + j] - largest);
        for (int j = 0; j < n; j++)
            y[i * n + j] = expf(x[i * n + j] - largest) / total;
    }
}

extern "C" __global__ void black_scholes(const float *__restrict__ price, const float *__restrict__ strike,
                                         const float *__restrict__ years, float *__restrict__ call, int n)
{
    const float rate = 0.02f, volatility = 0.3f, scale = -0.70710678f;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float spread = volatility * sqrtf(years[i]);
        float d = (logf(price[i] / strike[i]) + rate * years[i]) / spread + 0.5f * spread;
        float paid = strike[i] * expf(-rate * years[i]) * erfcf(scale * (d - spread));
        call[i] = 0.5f * (price[i] * erfcf(scale * d) - paid);
    }
}

extern "C" __global__ void n_body(const float *__restrict__ bodies, float *__restrict__ pull, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float ax = 0, ay = 0, az = 0;
        for (int j = 0; j < n; j++) {
            const float *own = bodies + 4 * i, *other = bodies + 4 * j;
            float dx = other[0] - own[0], dy = other[1] - own[1], dz = other[2] - own[2];
            float square = dx * dx + dy * dy + dz * dz + 0.01f;
            float force = other[3] / (square * sqrtf(square));
            ax += force * dx;
            ay += force * dy;
            az += force * dz;
        }
        pull[3 * i] = ax, pull[3 * i + 1] = ay, pull[3 * i + 2] = az;
    }
}

extern "C" __global__ void mandelbrot(float step, int *__restrict__ image, int n)
{
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < n && j < n) {
        float a = j * step - 2, b = i * step - 1.5f, x = 0, y = 0;
        int count = 0;
        for (; count < 256 && x * x + y * y <= 4; count++) {
            float next = x * x - y * y + a;
            y = 2 * x * y + b;
            x = next;
        }
        image[i * n + j] = count;
    }
}

extern "C" __global__ void stencil_by_rows(const float *__restrict__ u, float *__restrict__ v, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (0 < i && i < n - 1 && 0 < j && j < n - 1)
        v[i * n + j] =
            0.25f * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]);
}

extern "C" __global__ void matmul_by_rows(const float *__restrict__ a, const float *__restrict__ b,
                                          float *__restrict__ c, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < n && j < n) {
        float total = 0;
        for (int k = 0; k < n; k++)
            total += a[i * n + k] * b[k * n + j];
        c[i * n + j] = total;
    }
}
