#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "resources.h"

#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/* A group's own limit, in either version of cgroups; infinite when it has none. */
typedef double (*ReadLimit)(const char *group);

/* Returns how many of the file's first two words are positive numbers; "max" and -1 both mean no limit. */
static int read_numbers(const char *group, const char *name, long long numbers[2]) {
    char path[PATH_MAX];
    FILE *file = snprintf(path, sizeof path, "%s/%s", group, name) < (int)sizeof path ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    int count = 0;
    while (count < 2 && fscanf(file, "%lld", &numbers[count]) == 1 && numbers[count] > 0)
        count++;
    fclose(file);
    return count;
}

static double cpu_limit(const char *group) {
    long long quota[2], period[2];
    if (read_numbers(group, "cpu.max", quota) == 2)
        return (double)quota[0] / (double)quota[1];
    if (read_numbers(group, "cpu.cfs_quota_us", quota) && read_numbers(group, "cpu.cfs_period_us", period))
        return (double)quota[0] / (double)period[0];
    return INFINITY;
}

static double memory_limit(const char *group) {
    long long bytes[2];
    if (read_numbers(group, "memory.max", bytes) || read_numbers(group, "memory.limit_in_bytes", bytes))
        return (double)bytes[0];
    return INFINITY;
}

static bool lists(char *controllers, const char *controller) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, controller) == 0)
            return true;
    return false;
}

/* A group is bound by its ancestors' limits too. Walking up also finds a container's own group, which is mounted at
 * the root whatever path the kernel gives for it. */
static double tightest_limit(const char *controller, ReadLimit read_limit) {
    double limit = INFINITY;
    FILE *memberships = fopen("/proc/self/cgroup", "re");
    if (!memberships)
        return limit;
    char line[PATH_MAX / 2], group[PATH_MAX];
    while (fgets(line, sizeof line, memberships)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *path = strsep(&rest, "\n");
        if (!path)
            continue;
        const bool unified = *controllers == '\0';
        if (!unified && !lists(controllers, controller))
            continue;
        snprintf(group, sizeof group, CGROUP_ROOT "/%s%s", unified ? "." : controller, path);
        while (strlen(group) > strlen(CGROUP_ROOT)) {
            limit = fmin(limit, read_limit(group));
            *strrchr(group, '/') = '\0';
        }
    }
    fclose(memberships);
    return limit;
}

int gs_usable_cpus(void) {
    cpu_set_t allowed[8]; /* One set holds 1,024 CPUs, and the call fails if the kernel knows of more. */
    const long cpus = sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed)
                                                                         : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)fmax(1, fmin((double)cpus, ceil(tightest_limit("cpu", cpu_limit))));
}

size_t gs_usable_memory(void) {
    struct sysinfo machine;
    const size_t ram = sysinfo(&machine) == 0 ? (size_t)machine.totalram * machine.mem_unit : SIZE_MAX / 4;
    return (size_t)fmin((double)ram, tightest_limit("memory", memory_limit));
}

size_t gs_total_memory(void) {
    struct sysinfo machine;
    return sysinfo(&machine) == 0 ? ((size_t)machine.totalram + machine.totalswap) * machine.mem_unit : SIZE_MAX / 4;
}

uintptr_t gs_stack_end(void) {
    pthread_attr_t attributes;
    void *end = NULL;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &end, &size);
        pthread_attr_destroy(&attributes);
    }
    return end ? (uintptr_t)end : 1;
}

int64_t gs_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}
