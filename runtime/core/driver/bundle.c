/* The calls of a pointwise loop that wait to be one launch, as an optimizer's updates do.
 *
 * A call joins those that wait if it has their settings and touches none of their memory. Otherwise, and before any
 * other call of the driver, they are launched. So bundling changes no result. */
#include "driver/launch.h"

enum { MOST_OPERANDS = 16, MOST_NUMBERS = 33 };

/* A loop's argument, with no addresses or sizes. */
typedef struct {
    GsCudaTile tile;
    GsCudaOperand operands[MOST_OPERANDS];
    GsNumber room_for_numbers[MOST_NUMBERS];
} Settings;

typedef struct {
    uintptr_t start, stop;
} Span;

static _Thread_local bool allowed;

static struct {
    GsCudaKernel *kernel;
    void *stream;
    int type, calls, word_count, span_count;
    int64_t chunks, settings_bytes;
    Settings settings;
    int64_t words[GS_CUDA_BUNDLE_WORDS];
    Span spans[GS_CUDA_BUNDLE_WORDS]; /* in order, and apart */
} waiting;

static bool launch_bundle(void) {
    struct {
        Settings settings;
        int64_t room_for_words[GS_CUDA_BUNDLE_WORDS];
    } argument = {waiting.settings, {0}};
    argument.settings.tile.count = waiting.chunks;
    argument.settings.tile.sizes[0] = waiting.calls;
    memcpy((char *)&argument + waiting.settings_bytes, waiting.words, waiting.word_count * sizeof *waiting.words);
    gs_cuda.launch_bundle = NULL;
    void *const stream = gs_cuda_host.stream;
    gs_cuda_host.stream = waiting.stream;
    const bool ok = gs_cuda_launch(waiting.kernel, waiting.type, false, gs_cuda_grid(waiting.chunks),
                                   (GsCudaExtent){GS_CUDA_BLOCK, 1}, &argument);
    gs_cuda_host.stream = stream;
    return ok;
}

bool gs_cuda_allow_bundles(bool now_allowed) {
    allowed = now_allowed;
    return allowed || !gs_cuda.launch_bundle || launch_bundle();
}

static const GsCudaOperand *operands_of(const GsCudaTile *tile) { return (const GsCudaOperand *)(tile + 1); }

static Span span_of(const GsCudaTile *tile, int k) {
    const GsCudaOperand *operand = &operands_of(tile)[k];
    return (Span){(uintptr_t)operand->data, (uintptr_t)operand->data + tile->count * gs_itemsize(operand->dtype)};
}

bool gs_cuda_may_bundle(const GsCudaTile *tile, int operand_count) {
    if (!allowed || tile->ndim != 1 || operand_count > MOST_OPERANDS)
        return false;
    for (int k = 0; k < operand_count; k++) {
        const GsCudaOperand *operand = &operands_of(tile)[k];
        const Span span = span_of(tile, k);
        if (operand->data && tile->count > 1 && operand->strides[0] != gs_itemsize(operand->dtype))
            return false;
        for (int earlier = 0; operand->data && earlier < k; earlier++) {
            const Span other = span_of(tile, earlier);
            if (other.start && other.start < span.stop && span.start < other.stop && memcmp(&span, &other, sizeof span))
                return false;
        }
    }
    return true;
}

/* The first that ends after the address. */
static int find_span(uintptr_t address) {
    int low = 0;
    for (int high = waiting.span_count; low < high;) {
        const int middle = (low + high) / 2;
        if (waiting.spans[middle].stop <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_touched(Span span) {
    const int at = find_span(span.start);
    return at < waiting.span_count && waiting.spans[at].start < span.stop;
}

static void add_span(Span span) {
    const int at = find_span(span.start);
    memmove(waiting.spans + at + 1, waiting.spans + at, (waiting.span_count++ - at) * sizeof span);
    waiting.spans[at] = span;
}

bool gs_cuda_bundle(GsCudaKernel *kernel, int type, const GsCudaTile *tile, int operand_count, int number_count) {
    const int64_t bytes = sizeof *tile + operand_count * sizeof(GsCudaOperand) + (number_count + 1) * sizeof(GsNumber);
    Settings settings = {0};
    memcpy(&settings, tile, bytes);
    settings.tile.count = settings.tile.sizes[0] = 0;
    bool joins = waiting.kernel == kernel && waiting.type == type && waiting.stream == gs_cuda_host.stream &&
                 waiting.word_count + 2 + operand_count <= GS_CUDA_BUNDLE_WORDS;
    for (int k = 0; k < operand_count; k++) {
        joins = joins && !(settings.operands[k].data && is_touched(span_of(tile, k)));
        settings.operands[k].data = NULL;
        settings.operands[k].strides[0] = gs_itemsize(settings.operands[k].dtype);
    }
    if (gs_cuda.launch_bundle && !(joins && !memcmp(&settings, &waiting.settings, bytes)) && !launch_bundle())
        return false;
    if (!gs_cuda.launch_bundle) {
        waiting.kernel = kernel, waiting.type = type, waiting.stream = gs_cuda_host.stream;
        waiting.settings = settings, waiting.settings_bytes = bytes;
        waiting.chunks = waiting.calls = waiting.word_count = waiting.span_count = 0;
        gs_cuda.launch_bundle = launch_bundle;
    }
    waiting.calls++;
    waiting.words[waiting.word_count++] = waiting.chunks;
    waiting.words[waiting.word_count++] = tile->count;
    waiting.chunks += gs_blocks(tile->count, GS_CUDA_BUNDLE_CHUNK);
    for (int k = 0; k < operand_count; k++) {
        const Span span = span_of(tile, k);
        waiting.words[waiting.word_count++] = span.start;
        if (span.start && !is_touched(span))
            add_span(span);
    }
    /* Loading a kernel runs Python, which the other callers of the driver do not expect. */
    return kernel->functions[type][false] || launch_bundle();
}
