/* Owns the card's memory, and a cache of released blocks. A block is handed out again only on the stream that it was
 * made on, where kernels that used it may still be queued, and only after any other stream has finished with it. */
#ifndef GS_CUDA_MEMORY_H
#define GS_CUDA_MEMORY_H

#include "driver/driver.h"

/* In bytes. A tensor counts as its size rounded up to 512, as in PyTorch, and a reserved block as its whole size. */
typedef struct {
    int64_t allocated, most_allocated, reserved, most_reserved;
    int64_t emptyings; /* of the cache, each of which frees the blocks that graphs work in */
} GsCudaUsage;
extern GsCudaUsage gs_cuda_usage;

typedef struct GsCudaBlock {
    char *address;
    int64_t bytes;
    void *stream;
    struct GsCudaVisit *visits; /* by other streams */
    struct GsCudaBlock *next;
} GsCudaBlock;

/* A block that the caller owns and gives to gs_cuda_release, or NULL with an exception. `bytes` is above 0. */
GsCudaBlock *gs_cuda_allocate(int64_t bytes);
/* Says that work on this stream uses the block. */
bool gs_cuda_visit(GsCudaBlock *block, void *stream);
/* It never calls the driver, so it is safe after fork and at exit. */
void gs_cuda_release(GsCudaBlock *block, int64_t bytes);
bool gs_cuda_empty_cache(void);

/* For a driver call that takes memory of its own, which the cache may be holding. It tries again with that emptied. */
#define GS_DRIVER_WITH_ROOM(...) (GS_DRIVER(__VA_ARGS__) || (gs_cuda_make_room() && GS_DRIVER(__VA_ARGS__)))
/* If the exception is for want of memory, clears it, empties the cache and returns true. */
bool gs_cuda_make_room(void);

#endif
