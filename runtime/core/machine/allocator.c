#include "allocator.h"

#include "resources.h"
#include "sanitizer.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = 64,
    /* Sizes go up by ALIGNMENT at first, then in STEPS even steps for each doubling: at most an eighth is wasted. */
    STEPS = 8,
    FIRST_DOUBLING = 9,
    CLASS_COUNT = (64 - FIRST_DOUBLING + 1) * STEPS,
    HUGE_PAGE = 2 << 20,
    LARGEST_CARVED = 2 * ALIGNMENT,
    SLAB = 16 << 10,
    /* What the cache may hold however little the program has used. */
    SMALLEST_BOUND = 64 << 20,
};
_Static_assert(1 << FIRST_DOUBLING == ALIGNMENT * STEPS, "the even steps end where the doublings begin");

/* A cached block holds its own link. */
typedef struct Block {
    struct Block *next;
} Block;

typedef struct {
    Block *blocks;
    uint64_t last_release;
} SizeClass;

static struct {
    atomic_bool locked;
    size_t allocated, cached, peak;
    uint64_t releases;
    SizeClass classes[CLASS_COUNT];
    Block *carved[LARGEST_CARVED / ALIGNMENT];
} heap;

static size_t largest_block, largest_bound;

/* Half the cost of a mutex, and never held across a system call, except for fork. */
static inline void lock(void) {
    for (int tries = 0; atomic_exchange_explicit(&heap.locked, true, memory_order_acquire); tries++) {
        if (tries > 1000)
            usleep(50);
        else if (tries > 20)
            sched_yield();
    }
}

static inline void unlock(void) { atomic_store_explicit(&heap.locked, false, memory_order_release); }

__attribute__((constructor)) static void start(void) {
    largest_block = gs_total_memory();
    largest_bound = gs_usable_memory() / 4;
    pthread_atfork(lock, unlock, unlock);
}

static inline int class_of(size_t bytes) {
    const size_t last = bytes ? bytes - 1 : 0;
    if (last < ALIGNMENT * STEPS)
        return (int)(last / ALIGNMENT);
    const int doublings = 63 - __builtin_clzll(last) - FIRST_DOUBLING;
    return doublings * STEPS + (int)((last >> doublings) / ALIGNMENT);
}

static inline size_t size_of(int class) {
    if (class < STEPS)
        return (size_t)(class + 1) * ALIGNMENT;
    return ((size_t)(STEPS + class % STEPS + 1) * ALIGNMENT) << (class / STEPS - 1);
}

/* The system's side */

static bool is_mapped(size_t size) { return size >= HUGE_PAGE && !GS_ADDRESS_SANITIZER; }

/* Aligned to a huge page, so that filling the block takes one page fault where it would take 512. */
static void *map_block(size_t size) {
    char *mapping = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    const size_t lead = -(uintptr_t)mapping % HUGE_PAGE;
    if (lead)
        munmap(mapping, lead);
    munmap(mapping + lead + size, HUGE_PAGE - lead);
    madvise(mapping + lead, size, MADV_HUGEPAGE);
    return mapping + lead;
}

/* posix_memalign would double what the smallest blocks cost, and a deep graph saves one for each Node. So they are
 * carved from slabs, which are used again but never given back. */
static bool is_carved(size_t size) { return size <= LARGEST_CARVED && !GS_ADDRESS_SANITIZER; }

static void keep_carved(Block *block, size_t size) {
    lock();
    block->next = heap.carved[class_of(size)];
    heap.carved[class_of(size)] = block;
    unlock();
}

static void *carve_block(size_t size) {
    lock();
    Block *block = heap.carved[class_of(size)];
    if (block)
        heap.carved[class_of(size)] = block->next;
    unlock();
    void *slab;
    if (block || posix_memalign(&slab, ALIGNMENT, SLAB) != 0)
        return block;
    for (size_t offset = SLAB - size; offset > 0; offset -= size)
        keep_carved((Block *)((char *)slab + offset), size);
    return slab;
}

static void *take_from_system(size_t size) {
    if (is_carved(size))
        return carve_block(size);
    if (is_mapped(size))
        return map_block(size);
    void *block;
    return posix_memalign(&block, ALIGNMENT, size) == 0 ? block : NULL;
}

static void give_to_system(void *block, size_t size) {
    if (is_carved(size))
        keep_carved(block, size);
    else if (is_mapped(size))
        munmap(block, size);
    else
        free(block);
}

/* The cache */

/* A loop that repeats needs its own blocks again, and their sizes seldom add up to twice its peak. The bound follows
 * the peak so that a program whose sizes keep changing does not hoard memory. */
static inline size_t bound(void) {
    const size_t wanted = 2 * heap.peak + SMALLEST_BOUND;
    return wanted < largest_bound ? wanted : largest_bound;
}

static int stalest_class(void) {
    int stalest = -1;
    for (int class = 0; class < CLASS_COUNT; class++)
        if (heap.classes[class].blocks &&
            (stalest < 0 || heap.classes[class].last_release < heap.classes[stalest].last_release))
            stalest = class;
    return stalest;
}

/* Frees blocks, from the sizes that have gone unused longest, until at most `goal` bytes are cached. */
static void shrink_to(size_t goal) {
    int class = -1;
    lock();
    while (heap.cached > goal) {
        if (class < 0 || !heap.classes[class].blocks)
            class = stalest_class();
        Block *block = heap.classes[class].blocks;
        heap.classes[class].blocks = block->next;
        heap.cached -= size_of(class);
        unlock();
        give_to_system(block, size_of(class));
        lock();
    }
    unlock();
}

static __attribute__((noinline)) void *allocate_new(size_t bytes, size_t size) {
    /* The sanitizer should see the block's true end. */
    const size_t request = GS_ADDRESS_SANITIZER && bytes ? bytes : size;
    void *block = take_from_system(request);
    if (!block) {
        gs_empty_cache();
        if (!(block = take_from_system(request)))
            return NULL;
    }
    lock();
    heap.allocated += size;
    if (heap.peak < heap.allocated)
        heap.peak = heap.allocated;
    unlock();
    return block;
}

static atomic_long until_failure = -1;

void gs_fail_allocation(long count) { until_failure = count; }

bool gs_could_allocate(size_t bytes) { return bytes <= largest_block; }

void *gs_allocate(size_t bytes) {
    if (bytes > largest_block || (until_failure >= 0 && until_failure-- == 0))
        return NULL;
    const int class = class_of(bytes);
    const size_t size = size_of(class);
    lock();
    Block *block = heap.classes[class].blocks;
    if (block) {
        heap.classes[class].blocks = block->next;
        heap.cached -= size;
        heap.allocated += size;
    }
    unlock();
    return block ? block : allocate_new(bytes, size);
}

void gs_release(void *memory, size_t bytes) {
    if (!memory)
        return;
    const int class = class_of(bytes);
    const size_t size = size_of(class);
    lock();
    const size_t limit = bound();
    const bool keep = size <= limit && !GS_ADDRESS_SANITIZER;
    heap.allocated -= size;
    if (keep) {
        Block *block = memory;
        block->next = heap.classes[class].blocks;
        heap.classes[class] = (SizeClass){block, ++heap.releases};
        heap.cached += size;
    }
    const bool overfull = heap.cached > limit;
    unlock();
    if (!keep)
        give_to_system(memory, size);
    if (overfull)
        shrink_to(limit);
}

void gs_empty_cache(void) {
    shrink_to(0);
    lock();
    heap.peak = heap.allocated;
    unlock();
}

size_t gs_allocated_bytes(void) {
    lock();
    const size_t bytes = heap.allocated;
    unlock();
    return bytes;
}
