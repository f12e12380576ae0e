#include "blas.h"

#include "sanitizer.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct {
    int (*get_threads)(void);
    void (*set_threads)(int count);
    void *library;
    bool loaded;
    char description[200];
} blas = {.description = "not loaded"};

/* Every call holds a seat. OpenBLAS has a fixed table of 128 work buffers, and a lock around it that a forked child
 * must not inherit in the held state; so callers are limited, and a fork first takes every seat. */
enum { SEATS = 120 };
static sem_t seats;
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;

static void take_seat(void) {
    while (sem_wait(&seats) != 0) {
        /* Interrupted by a signal. */
    }
}

static void before_fork(void) {
    pthread_mutex_lock(&forking);
    for (int seat = 0; seat < SEATS; seat++)
        take_seat();
}

static void after_fork_in_parent(void) {
    for (int seat = 0; seat < SEATS; seat++)
        sem_post(&seats);
    pthread_mutex_unlock(&forking);
}

static void after_fork_in_child(void) {
    sem_init(&seats, 0, SEATS);
    pthread_mutex_unlock(&forking);
}

/* OpenBLAS starts its threads while it is being loaded, and only the environment can tell it not to. */
static void *open_without_threads(const char *path) {
    static const char variable[] = "OPENBLAS_NUM_THREADS";
    int mode = RTLD_NOW | RTLD_LOCAL;
#if defined(RTLD_DEEPBIND) && !GS_ADDRESS_SANITIZER && !defined(__SANITIZE_THREAD__)
    /* Otherwise its calls to itself would go to any copy that the process has loaded globally. */
    mode |= RTLD_DEEPBIND;
#endif
    const char *setting = getenv(variable);
    char *saved = setting ? strdup(setting) : NULL;
    if (setting && !saved)
        return dlopen(path, mode);
    setenv(variable, "1", 1);
    void *library = dlopen(path, mode);
    if (saved)
        setenv(variable, saved, 1);
    else
        unsetenv(variable);
    free(saved);
    return library;
}

const char *gs_blas_load(const char *path) {
    static char message[PATH_MAX + 200];
    if (blas.loaded)
        return NULL;
    void *library = open_without_threads(path);
    const char *(*configuration)(void);
    if (!library || !(blas.get_threads = dlsym(library, "scipy_openblas_get_num_threads")) ||
        !(blas.set_threads = dlsym(library, "scipy_openblas_set_num_threads")) ||
        !(configuration = dlsym(library, "scipy_openblas_get_config"))) {
        snprintf(message, sizeof message, "could not load OpenBLAS: %s", dlerror());
        return message;
    }
    snprintf(blas.description, sizeof blas.description, "%s", configuration());
    sem_init(&seats, 0, SEATS);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    blas.library = library;
    blas.loaded = true;
    return NULL;
}

const char *gs_blas_description(void) { return blas.description; }

bool gs_blas_has_room(int threads) {
    enum { BUFFER_BYTES = 33 << 20 };
    const size_t bytes = (size_t)threads * BUFFER_BYTES;
    void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return room != MAP_FAILED && munmap(room, bytes) == 0;
}

static void enter(void) {
    take_seat();
    /* Tools such as threadpoolctl set the thread count of every OpenBLAS that they find in the process. */
    if (blas.get_threads() != 1)
        blas.set_threads(1);
}

void *gs_blas_enter(const char *name) {
    void *routine = blas.loaded ? dlsym(blas.library, name) : NULL;
    if (routine)
        enter();
    return routine;
}

void gs_blas_leave(void) { sem_post(&seats); }
