// The kernels of kernels.py as a CUDA C programmer writes them: `__restrict__` pointers and `int` indices.
// Each takes its twin's arguments, then the length of the arrays' side.
constexpr int TILE = 16;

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
