// A worker's jobs as CUDA launches, in a context of its own or through MPS.
#include "backend.h"

#include <cuda_runtime.h>
#include <err.h>

struct backend {
    struct load load;
    uint32_t *x, *y;
    cudaStream_t stream;
    cudaEvent_t ended[MAX_LANES];
};

static __global__ void tiny_kernel(const uint32_t *x, uint32_t *y) {
    y[threadIdx.x] += x[threadIdx.x];
}

static __global__ void long_kernel(const uint32_t *x, uint32_t *y) {
    uint32_t thread = blockIdx.x * GROUP_SIZE + threadIdx.x, i = thread % LONG_LENGTH;
    uint32_t first = x[i], v = first;
    for (int turn = 0; turn < TURNS; turn++)
        v = v * v + first;
    atomicAdd(&y[i], v + thread);
}

static void must(cudaError_t status) {
    if (status != cudaSuccess)
        errx(1, "CUDA: %s", cudaGetErrorString(status));
}

struct backend *backend_open(const struct backend_params *) {
    struct backend *backend = new struct backend();
    must(cudaStreamCreateWithFlags(&backend->stream, cudaStreamNonBlocking));
    for (cudaEvent_t &event : backend->ended)
        must(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    return backend;
}

void backend_close(struct backend *backend) {
    must(cudaStreamSynchronize(backend->stream));
    delete backend;
}

void backend_load(struct backend *backend, const struct load *load, const uint32_t *x) {
    size_t size = load->length * sizeof *x, outputs = load->lanes * load->batch;
    backend->load = *load;
    must(cudaFree(backend->x));
    must(cudaMalloc(&backend->x, (1 + outputs) * size));
    backend->y = backend->x + load->length;
    must(cudaMemcpyAsync(backend->x, x, size, cudaMemcpyHostToDevice, backend->stream));
    must(cudaMemsetAsync(backend->y, 0, outputs * size, backend->stream));
    must(cudaStreamSynchronize(backend->stream));
}

// With one lane the stream itself is waited for, which is quicker than an event.
void backend_submit(struct backend *backend, uint32_t lane) {
    const struct load *load = &backend->load;
    for (uint32_t i = 0; i < load->batch; i++) {
        uint32_t *y = backend->y + (lane * load->batch + i) * load->length;
        if (load->groups)
            long_kernel<<<load->groups, GROUP_SIZE, 0, backend->stream>>>(backend->x, y);
        else
            tiny_kernel<<<1, GROUP_SIZE, 0, backend->stream>>>(backend->x, y);
    }
    must(cudaGetLastError());
    if (load->lanes > 1)
        must(cudaEventRecord(backend->ended[lane], backend->stream));
}

void backend_wait(struct backend *backend, uint32_t lane) {
    must(backend->load.lanes > 1 ? cudaEventSynchronize(backend->ended[lane])
                                 : cudaStreamSynchronize(backend->stream));
}

void backend_read(struct backend *backend, uint32_t output, uint32_t *y) {
    uint32_t length = backend->load.length;
    must(cudaMemcpyAsync(y, backend->y + output * length, length * sizeof *y,
                         cudaMemcpyDeviceToHost, backend->stream));
    must(cudaStreamSynchronize(backend->stream));
}
