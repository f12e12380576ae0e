#include "isa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ISA_COUNT = 3 };
static const char *const names[ISA_COUNT] = {"baseline", "avx2", "avx512"};
static int chosen;

/* The builtins also check that the operating system saves the wider registers. */
static int best_supported(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 0;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        return 1;
    return 2;
#else
    return 0;
#endif
}

const char *gs_isa_start(void) {
    static char message[160];
    const int best = best_supported();
    const char *wanted = getenv("GRADSMITH_ISA");
    if (!wanted || !*wanted)
        wanted = names[best];

    int isa = 0;
    while (isa < ISA_COUNT && strcmp(wanted, names[isa]) != 0)
        isa++;
    if (isa == ISA_COUNT) {
        snprintf(message, sizeof message, "GRADSMITH_ISA is '%.40s'; it must be baseline, avx2 or avx512", wanted);
        return message;
    }
    if (isa > best) {
        snprintf(message, sizeof message, "GRADSMITH_ISA asks for %s, but this CPU goes only as far as %s", names[isa],
                 names[best]);
        return message;
    }
    chosen = isa;
    return NULL;
}

int gs_isa(void) { return chosen; }

const char *gs_isa_name(void) { return names[chosen]; }
