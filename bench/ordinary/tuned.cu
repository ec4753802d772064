// What an expert writes where no library has the operation: float32 throughout, with --use_fast_math.
#define KERNEL extern "C" __global__ void

KERNEL density(const float *points, const float4 *__restrict__ samples, int n, int m, float width, float *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    float scale = 0.84932180f / width, x = points[i] * scale, total = 0; // exp(-u^2/2) is exp2(-(0.849u)^2).
    auto term = [=](float y) {
        float u = x - y * scale;
        return exp2f(-u * u);
    };
#pragma unroll 8
    for (int j = 0; j < m / 4; j++) {
        float4 four = samples[j];
        total += term(four.x) + term(four.y) + term(four.z) + term(four.w);
    }
    out[i] = total / (m * width * 2.50662827f);
}

static __device__ void order(float &low, float &high)
{
    float least = fminf(low, high);
    high = fmaxf(low, high);
    low = least;
}

// Batcher's network, as templates so that every index is a constant. What the median does not need is
// dropped.
template <int P = 1, int K = 1> static __device__ void sort(float (&v)[25])
{
#pragma unroll
    for (int i = K % P; i + K < 25; i++)
        if ((i - K % P) % (2 * K) < K && i / (2 * P) == (i + K) / (2 * P))
            order(v[i], v[i + K]);
    if constexpr (K > 1)
        sort<P, K / 2>(v);
    else if constexpr (2 * P < 25)
        sort<2 * P, 2 * P>(v);
}

KERNEL median(const float *__restrict__ image, int h, int w, float *out)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h)
        return;
    float v[25];
#pragma unroll
    for (int n = 0; n < 25; n++)
        v[n] = image[min(max(y + n / 5 - 2, 0), h - 1) * w + min(max(x + n % 5 - 2, 0), w - 1)];
    sort(v);
    out[y * w + x] = v[12];
}

// Four threads share a body, so that there are enough warps, and the block stages 256 others at a time.
KERNEL gravity(const float3 *__restrict__ position, const float *__restrict__ mass, int n, float3 *out)
{
    __shared__ float4 others[256];
    int i = (blockIdx.x * 256 + threadIdx.x) / 4;
    float3 own = position[min(i, n - 1)], pull = {0, 0, 0};
    for (int start = 0; start < n; start += 256) {
        int j = start + threadIdx.x;
        float3 other = position[min(j, n - 1)];
        others[threadIdx.x] = {other.x, other.y, other.z, j < n ? mass[j] : 0};
        __syncthreads();
#pragma unroll 16
        for (int k = 0; k < 64; k++) {
            float4 body = others[4 * k + threadIdx.x % 4];
            float dx = body.x - own.x, dy = body.y - own.y, dz = body.z - own.z;
            float inverse = rsqrtf(0.01f + dx * dx + dy * dy + dz * dz);
            float force = body.w * inverse * inverse * inverse;
            pull.x += force * dx, pull.y += force * dy, pull.z += force * dz;
        }
        __syncthreads();
    }
    for (int step = 1; step < 4; step *= 2) {
        pull.x += __shfl_xor_sync(~0u, pull.x, step);
        pull.y += __shfl_xor_sync(~0u, pull.y, step);
        pull.z += __shfl_xor_sync(~0u, pull.z, step);
    }
    if (i < n && threadIdx.x % 4 == 0)
        out[i] = pull;
}

KERNEL nearest(const float2 *__restrict__ queries, const float4 *__restrict__ sites, int n, int m,
               float4 *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    float2 query = queries[i];
    float best[8] = {1e30f, 1e30f, 1e30f, 1e30f, 1e30f, 1e30f, 1e30f, 1e30f};
    auto offer = [&](float dx, float dy) {
        float square = dx * dx + dy * dy;
        if (square < best[7])
            for (float &kept : best)
                order(kept, square);
    };
#pragma unroll 4
    for (int j = 0; j < m / 2; j++) {
        float4 two = sites[j];
        offer(query.x - two.x, query.y - two.y);
        offer(query.x - two.z, query.y - two.w);
    }
    out[2 * i] = {sqrtf(best[0]), sqrtf(best[1]), sqrtf(best[2]), sqrtf(best[3])};
    out[2 * i + 1] = {sqrtf(best[4]), sqrtf(best[5]), sqrtf(best[6]), sqrtf(best[7])};
}

// The kernels of the time loops have a block for each row.

KERNEL sweep(int n, const float *u, const float *f, float *v)
{
    int i = blockIdx.x, j = threadIdx.x, at = i * n + j;
    if (i > 0 && j > 0 && i < n - 1 && j < n - 1)
        v[at] = 0.25f * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1] + f[at]);
}

KERNEL insulate(int n, float *v)
{
    float *row = v + threadIdx.x * n;
    row[0] = row[1];
    row[n - 1] = row[n - 2];
}

KERNEL copy(int n, const float *v, float *u)
{
    u[blockIdx.x * n + threadIdx.x] = v[blockIdx.x * n + threadIdx.x];
}

KERNEL diffuse(int h, int w, float rate, const float *u, float *v)
{
    int i = blockIdx.x, j = threadIdx.x, at = i * w + j;
    bool inside = i > 0 && j > 0 && i < h - 1 && j < w - 1;
    v[at] = inside ? u[at] + rate * (u[at - w] + u[at + w] + u[at - 1] + u[at + 1] - 4 * u[at]) : u[at];
}
