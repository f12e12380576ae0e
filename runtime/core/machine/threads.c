#include "threads.h"

#include "resources.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    /* More tasks than this are claimed several at a time. */
    CHUNKS_PER_THREAD = 64,
    /* Long enough to bridge the gap between two ops of one training step. */
    SPIN_NANOSECONDS = 200 * 1000,
    WORKER_STACK_BYTES = 4 << 20,
};

static int clamp_count(long count) { return count < 1 ? 1 : count > GS_MAX_THREADS ? GS_MAX_THREADS : (int)count; }

/* Waiting */

/* A counter on which one thread waits. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint32_t value;
    atomic_bool has_sleeper;
} Signal;

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Returns the signal's value once it is no longer `seen`. The spin yields, so it uses only a core that nobody wants. */
static uint32_t await_change(Signal *signal, uint32_t seen) {
    uint32_t value;
    const int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    do {
        for (int spin = 0; spin < 64; spin++) {
            if ((value = atomic_load(&signal->value)) != seen)
                return value;
            relax();
        }
        sched_yield();
    } while (nanoseconds() < deadline);

    atomic_store(&signal->has_sleeper, true);
    while ((value = atomic_load(&signal->value)) == seen)
        syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    atomic_store(&signal->has_sleeper, false);
    return value;
}

static void raise_by(Signal *signal, uint32_t amount) {
    atomic_fetch_add(&signal->value, amount);
    if (atomic_load(&signal->has_sleeper))
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* Sharing out tasks */

/* The unclaimed chunks [first, end) of one thread's share, as end << 32 | first. The owner claims from the front and
 * the others from the back, so a task stays with its thread from call to call unless that thread falls behind. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t bounds;
} Share;

/* A late worker may look at the shares at any time. It reads the plain fields only while it holds a claim, and a job
 * cannot end, or give way to the next, while a claim is held. */
typedef struct {
    void (*run)(void *context, int64_t task);
    void *context;
    int64_t tasks, tasks_per_chunk;
    atomic_int threads;
    Share shares[GS_MAX_THREADS];
} Job;

/* Returns the number of chunks. */
static uint32_t publish(Job *job, int threads, int64_t tasks, void (*run)(void *, int64_t), void *context) {
    job->run = run;
    job->context = context;
    job->tasks = tasks;
    job->tasks_per_chunk = (tasks - 1) / (threads * CHUNKS_PER_THREAD) + 1;
    atomic_store_explicit(&job->threads, threads, memory_order_relaxed);
    const uint64_t chunks = (uint64_t)((tasks - 1) / job->tasks_per_chunk + 1);
    for (int thread = 0; thread < threads; thread++) {
        const uint64_t first = chunks * thread / threads, end = chunks * (thread + 1) / threads;
        atomic_store_explicit(&job->shares[thread].bounds, end << 32 | first, memory_order_release);
    }
    return (uint32_t)chunks;
}

/* Returns a chunk, or -1 when the share has none left. */
static int64_t claim(Share *share, bool is_owner) {
    uint64_t bounds = atomic_load(&share->bounds);
    for (;;) {
        const uint32_t first = (uint32_t)bounds, end = (uint32_t)(bounds >> 32);
        if (first == end)
            return -1;
        if (atomic_compare_exchange_weak(&share->bounds, &bounds, is_owner ? bounds + 1 : bounds - (UINT64_C(1) << 32)))
            return is_owner ? first : end - 1;
    }
}

/* Runs this thread's share, then what is left of the others. Returns how many chunks it ran. */
static uint32_t take_part(Job *job, int thread) {
    const int threads = atomic_load(&job->threads);
    uint32_t finished = 0;
    for (int step = 0; thread < threads && step < threads; step++) {
        Share *share = &job->shares[(thread + step) % threads];
        for (int64_t chunk; (chunk = claim(share, step == 0)) >= 0; finished++) {
            const int64_t first = chunk * job->tasks_per_chunk;
            for (int64_t task = first; task - first < job->tasks_per_chunk && task < job->tasks; task++)
                job->run(job->context, task);
        }
    }
    return finished;
}

/* Our own pool. Thread 0 is whichever caller holds it. */

static struct {
    atomic_bool held;
    int workers;
    bool cannot_grow;
    Job job;
    Signal finished_chunks;
    Signal calls[GS_MAX_THREADS];
} pool;

static atomic_int requested_threads; /* 0 until it is first set or asked for. */

/* Waking a sleeper is a system call, so the threads pass the call down a binary tree. */
static void call_children(int thread) {
    const int threads = atomic_load(&pool.job.threads);
    for (int child = 2 * thread + 1; child <= 2 * thread + 2 && child < threads; child++)
        raise_by(&pool.calls[child], 1);
}

static void *work(void *index) {
    const int thread = (int)(intptr_t)index;
    prctl(PR_SET_NAME, "gradsmith");
    for (uint32_t seen = 0;;) {
        seen = await_change(&pool.calls[thread], seen);
        call_children(thread);
        const uint32_t finished = take_part(&pool.job, thread);
        if (finished)
            raise_by(&pool.finished_chunks, finished);
    }
    return NULL;
}

/* Workers inherit a full signal mask, which leaves Ctrl-C and the like to the program's own threads. */
static bool start_worker(int thread) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t handle;
    const bool started = pthread_create(&handle, &attributes, work, (void *)(intptr_t)thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

static void run_on_pool(int threads, int64_t tasks, void (*run)(void *, int64_t), void *context) {
    while (pool.workers + 1 < threads && !pool.cannot_grow) {
        if (start_worker(pool.workers + 1))
            pool.workers++;
        else
            pool.cannot_grow = true;
    }
    if (threads > pool.workers + 1)
        threads = pool.workers + 1;

    uint32_t finished = atomic_load(&pool.finished_chunks.value);
    uint32_t goal = finished + publish(&pool.job, threads, tasks, run, context);
    call_children(0);
    goal -= take_part(&pool.job, 0);
    while (finished != goal)
        finished = await_change(&pool.finished_chunks, finished);
}

/* A borrowed OpenMP runtime */

static struct {
    void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags);
    int (*max_threads)(void);
    int (*thread_number)(void);
    atomic_bool found;
    bool lost_in_fork; /* A child has libgomp's record of its threads but not the threads, and would wait forever. */
} openmp;

static _Thread_local bool borrowing, inside_openmp;

static bool find_openmp(void) {
    if (atomic_load(&openmp.found))
        return true;
    /* The handle is never closed. Threads that race here store the same addresses. */
    void *library = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    openmp.parallel = dlsym(library, "GOMP_parallel");
    openmp.max_threads = dlsym(library, "omp_get_max_threads");
    openmp.thread_number = dlsym(library, "omp_get_thread_num");
    const bool found = openmp.parallel && openmp.max_threads && openmp.thread_number;
    atomic_store(&openmp.found, found);
    return found;
}

static void take_part_in_openmp(void *job) {
    inside_openmp = true;
    take_part(job, openmp.thread_number());
    inside_openmp = false;
}

static void run_on_openmp(int threads, int64_t tasks, void (*run)(void *, int64_t), void *context) {
    Job job;
    publish(&job, threads, tasks, run, context);
    /* Always the whole team: libgomp ends the threads that a smaller one leaves out. */
    openmp.parallel(take_part_in_openmp, &job, 0, 0);
}

/* The interface */

static void forget_threads_after_fork(void) {
    memset(&pool, 0, sizeof pool);
    openmp.lost_in_fork = true;
}

__attribute__((constructor)) static void watch_for_fork(void) { pthread_atfork(NULL, NULL, forget_threads_after_fork); }

static int default_count(void) {
    const char *text = getenv("OMP_NUM_THREADS");
    const long count = text ? strtol(text, NULL, 10) : 0;
    return clamp_count(count > 0 ? count : gs_usable_cpus());
}

int gs_thread_count(void) {
    if (borrowing)
        return clamp_count(openmp.max_threads());
    int unset = 0;
    if (atomic_load(&requested_threads) == unset)
        atomic_compare_exchange_strong(&requested_threads, &unset, default_count());
    return atomic_load(&requested_threads);
}

int gs_threads_at_hand(void) {
    return inside_openmp || (!borrowing && atomic_load(&pool.held)) ? 1 : gs_thread_count();
}

void gs_set_thread_count(int count) { atomic_store(&requested_threads, clamp_count(count)); }

bool gs_borrow_openmp(bool on) {
    if (on && !find_openmp())
        return false;
    borrowing = on;
    return true;
}

void gs_parallel_for(int64_t tasks, void (*run)(void *context, int64_t task), void *context) {
    int threads = tasks > 1 && !inside_openmp ? gs_thread_count() : 1;
    if (threads > tasks)
        threads = (int)tasks;

    if (threads > 1 && borrowing && !openmp.lost_in_fork) {
        run_on_openmp(threads, tasks, run, context);
    } else if (threads > 1 && !atomic_exchange(&pool.held, true)) {
        run_on_pool(threads, tasks, run, context);
        atomic_store_explicit(&pool.held, false, memory_order_release);
    } else {
        for (int64_t task = 0; task < tasks; task++)
            run(context, task);
    }
}
