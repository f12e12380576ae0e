// A libcuda.so.1 for machines with no card. cuda.h renames these functions to
// their versioned forms, and all the others are stubs that answer "not supported".
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "blocks.h"
#include "device_memory.h"
#include "queues.h"

// Tests read these through ctypes.
extern "C" {
uint64_t stand_in_launches, stand_in_waits, stand_in_allocations, stand_in_products, stand_in_graph_launches;
CUstream stand_in_last_stream;
}

namespace {

constexpr int MOST_CARDS = 8;

std::recursive_mutex turn;
pid_t initialised_in;
char primary_contexts[MOST_CARDS];
thread_local std::vector<CUcontext> contexts;

int card_count() {
    const char *count = getenv("STAND_IN_CARDS");
    return count ? atoi(count) : 1;
}

CUresult refuse(CUresult error, const char *why) {
    fprintf(stderr, "stand-in: %s\n", why);
    return error;
}

// As with the real driver, a forked child has lost its parent's initialisation, and cannot get it back.
#define NEEDS_INIT                                                                                                     \
    if (initialised_in != getpid())                                                                                    \
    return CUDA_ERROR_NOT_INITIALIZED
#define NEEDS_CONTEXT                                                                                                  \
    NEEDS_INIT;                                                                                                        \
    if (contexts.empty())                                                                                              \
        return CUDA_ERROR_INVALID_CONTEXT;                                                                             \
    const std::lock_guard<std::recursive_mutex> lock(turn)

auto &pinned = *new std::map<const char *, size_t>;

bool is_pinned(const void *address) {
    auto after = pinned.upper_bound(static_cast<const char *>(address));
    return after != pinned.begin() && (--after, address < after->first + after->second);
}

struct Copy {
    CUdeviceptr to, from;
    bool to_device, from_device;
    size_t bytes;

    bool open(Access &access) const {
        return !bytes || ((!to_device || access.open(to, bytes)) && (!from_device || access.open(from, bytes)));
    }
    CUresult operator()() const {
        Access access;
        if (!open(access))
            return CUDA_ERROR_INVALID_VALUE;
        memmove(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from), bytes);
        return CUDA_SUCCESS;
    }
};

CUdeviceptr as_address(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

CUresult copy_after(CUstream stream, Copy copy) {
    NEEDS_CONTEXT;
    const CUresult earlier = is_running_work() ? CUDA_SUCCESS : finish(stream);
    return earlier ? earlier : copy();
}

CUresult copy_later(CUstream stream, Copy copy, std::shared_ptr<void> kept = {}) {
    NEEDS_CONTEXT;
    if (Access access; !copy.open(access))
        return CUDA_ERROR_INVALID_VALUE;
    enqueue(stream, [copy, kept] { return copy(); });
    return CUDA_SUCCESS;
}

template <typename Test> bool each_word(const std::vector<std::vector<char>> &arguments, Test holds) {
    for (const auto &argument : arguments) {
        for (size_t at = 0; at + sizeof(uint64_t) <= argument.size(); at += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, &argument[at], sizeof word);
            if (!holds(word))
                return false;
        }
    }
    return true;
}

} // namespace

// Cards

CUresult cuInit(unsigned) {
    if (!card_count())
        return CUDA_ERROR_NO_DEVICE;
    if (!initialised_in)
        initialised_in = getpid();
    NEEDS_INIT;
    return CUDA_SUCCESS;
}

// As a driver for CUDA 12, it is paired with libcublas.so.12. That leaves libcublas.so.13 to PyTorch's CUDA build.
CUresult cuDriverGetVersion(int *version) {
    *version = 12010;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    static thread_local std::string kept;
    kept = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "error " + std::to_string(error);
    *text = kept.c_str();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    NEEDS_INIT;
    *count = card_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int index) {
    NEEDS_INIT;
    *device = index;
    return index >= 0 && index < card_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice) {
    snprintf(name, length, "stand-in (no GPU)");
    return CUDA_SUCCESS;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice) {
    *major = 9;
    *minor = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    *bytes = total_bytes();
    return CUDA_SUCCESS;
}

// One multiprocessor makes small grids, so that even modest tests take several strides.
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    *value = 1;
    return attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

// Contexts and streams

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    NEEDS_INIT;
    *context = reinterpret_cast<CUcontext>(&primary_contexts[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }

CUresult cuCtxGetCurrent(CUcontext *context) {
    NEEDS_INIT;
    *context = contexts.empty() ? nullptr : contexts.back();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    NEEDS_INIT;
    contexts.push_back(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    NEEDS_CONTEXT;
    if (context)
        *context = contexts.back();
    contexts.pop_back();
    return CUDA_SUCCESS;
}

// pycuda calls this when it lets go of any context, even a primary one.
CUresult cuCtxDetach(CUcontext) { return cuCtxPopCurrent(nullptr); }

CUresult cuCtxSynchronize() {
    NEEDS_CONTEXT;
    stand_in_waits++;
    return finish_all();
}

CUresult cuStreamSynchronize(CUstream stream) {
    NEEDS_CONTEXT;
    stand_in_waits++;
    return finish(stream);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) {
    NEEDS_CONTEXT;
    *stream = new_stream(!(flags & CU_STREAM_NON_BLOCKING));
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return cuStreamCreateWithPriority(stream, flags, 0); }
CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; } // its work goes on

CUresult cuStreamQuery(CUstream stream) {
    NEEDS_CONTEXT;
    return was_finished(stream) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    NEEDS_CONTEXT;
    follow(stream, event);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    NEEDS_CONTEXT;
    *event = new_event();
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    NEEDS_CONTEXT;
    free_event(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    NEEDS_CONTEXT;
    record(event, stream);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    NEEDS_CONTEXT;
    return is_finished(event) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    NEEDS_CONTEXT;
    stand_in_waits++;
    return finish(event);
}

#undef cuEventElapsedTime // the older form is the one that every driver has
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    NEEDS_CONTEXT;
    *milliseconds = time_of(end) - time_of(start);
    return is_finished(start) && is_finished(end) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult stand_in_enqueue(CUstream stream, std::function<CUresult()> work) {
    NEEDS_CONTEXT;
    stand_in_last_stream = stream;
    enqueue(stream, std::move(work));
    return CUDA_SUCCESS;
}

// Graphs

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    NEEDS_CONTEXT;
    if (!stream || stream == CU_STREAM_LEGACY || is_drafting(stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    begin_graph(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    NEEDS_CONTEXT;
    return is_drafting(stream) && (*graph = end_graph(stream)) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long) {
    NEEDS_CONTEXT;
    *ready = reinterpret_cast<CUgraphExec>(copy_graph(graph));
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    NEEDS_CONTEXT;
    stand_in_graph_launches++;
    launch_graph(reinterpret_cast<CUgraph>(graph), stream);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    NEEDS_CONTEXT;
    free_graph(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) { return cuGraphDestroy(reinterpret_cast<CUgraph>(graph)); }

// Memory

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    NEEDS_CONTEXT;
    stand_in_allocations++;
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    *address = allocate(bytes, reinterpret_cast<char *>(contexts.back()) - primary_contexts);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// Unlike the call for one attribute, this one succeeds for an address that the driver does not know.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers, CUdeviceptr address) {
    NEEDS_CONTEXT;
    const int card = card_of(address);
    for (unsigned i = 0; i < count; i++) {
        int &answer = *static_cast<int *>(answers[i]);
        switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            answer = card >= 0                                      ? CU_MEMORYTYPE_DEVICE
                     : is_pinned(reinterpret_cast<void *>(address)) ? CU_MEMORYTYPE_HOST
                                                                    : 0;
            break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: answer = 0; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: answer = card < 0 ? CU_DEVICE_INVALID : card; break;
        default: return CUDA_ERROR_NOT_SUPPORTED;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    NEEDS_CONTEXT;
    finish_all();
    return release(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    NEEDS_CONTEXT;
    *free = free_bytes();
    *total = total_bytes();
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned) {
    NEEDS_CONTEXT;
    if (!(*address = malloc(bytes)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    pinned[static_cast<char *>(memset(*address, 0xff, bytes))] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    NEEDS_CONTEXT;
    finish_all();
    if (!pinned.erase(static_cast<char *>(address)))
        return CUDA_ERROR_INVALID_VALUE;
    free(address);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    return copy_after(nullptr, {to, as_address(from), true, false, bytes});
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    return copy_after(nullptr, {as_address(to), from, false, true, bytes});
}

// Of pageable memory, the real call takes a copy before it returns.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    NEEDS_CONTEXT;
    if (is_drafting(stream) && !is_pinned(from)) {
        refuse(CUDA_ERROR_INVALID_VALUE, "a graph would read pageable memory that is gone by then");
        abort();
    }
    const std::shared_ptr<void> staged(is_pinned(from) ? nullptr : memcpy(malloc(bytes), from, bytes), free);
    return copy_later(stream, {to, as_address(staged ? staged.get() : from), true, false, bytes}, staged);
}

// Into pageable memory, the real call returns only when the copy is done.
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    NEEDS_CONTEXT;
    const Copy copy = {as_address(to), from, false, true, bytes};
    stand_in_waits += !is_pinned(to);
    return is_pinned(to) ? copy_later(stream, copy) : copy_after(stream, copy);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    stand_in_last_stream = stream;
    return copy_later(stream, {to, from, true, true, bytes});
}

// Kernels

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    NEEDS_CONTEXT;
    const auto *header = static_cast<const Elf64_Ehdr *>(image);
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_machine == EM_CUDA)
        return CUDA_ERROR_INVALID_IMAGE;
    // dlopen knows a library by its path, so each gets a new one.
    static int loaded;
    const char *folder = getenv("TMPDIR");
    const std::string path = std::string(folder ? folder : "/tmp") + "/stand-in-" + std::to_string(getpid()) + "-" +
                             std::to_string(loaded++) + ".so";
    FILE *file = fopen(path.c_str(), "wbx");
    if (!file)
        return CUDA_ERROR_FILE_NOT_FOUND;
    fwrite(image, 1, header->e_shoff + header->e_shnum * header->e_shentsize, file);
    fclose(file);
    *module = static_cast<CUmodule>(dlopen(path.c_str(), RTLD_NOW));
    unlink(path.c_str());
    return *module ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_IMAGE, dlerror());
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    NEEDS_CONTEXT;
    *function = static_cast<CUfunction>(dlsym(module, (std::string("stand_in_kernel_") + name).c_str()));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra) {
    NEEDS_CONTEXT;
    const uint64_t threads = uint64_t{block_x} * block_y * block_z;
    if (!threads || threads > 1024 || block_z > 64 || !grid_x || grid_x >> 31 || !grid_y || grid_y > 65535 || !grid_z ||
        grid_z > 65535)
        return refuse(CUDA_ERROR_INVALID_VALUE, "no card takes a launch of this shape");
    if (shared_bytes || extra)
        return CUDA_ERROR_NOT_SUPPORTED;
    const auto &kernel = *reinterpret_cast<const StandInKernel *>(function);
    std::vector<std::vector<char>> kept; // the driver copies the arguments
    for (int i = 0; i < kernel.argument_count; i++)
        kept.emplace_back(static_cast<char *>(arguments[i]),
                          static_cast<char *>(arguments[i]) + kernel.argument_sizes[i]);
    if (!each_word(kept, [](uint64_t word) { return !is_host_pointer(word); }))
        return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel was given a host pointer");
    stand_in_launches++;
    return stand_in_enqueue(stream, [=, &kernel]() mutable {
        Access access;
        each_word(kept, [&](uint64_t word) { return access.open(word, 0), true; }); // nothing else can be touched
        std::vector<void *> copies;
        for (auto &argument : kept)
            copies.push_back(argument.data());
        const char *problem = run_grid(kernel, copies.data(), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z});
        return problem ? refuse(CUDA_ERROR_LAUNCH_FAILED, problem) : CUDA_SUCCESS;
    });
}
