#include "cuda/cudnn.h"

#include "cuda/cudnn_api.h"
#include "cuda/tensors.h"
#include "driver/memory.h"

/* The workspace is at most SPARE_BYTES and twice the operands' size, which lets cuDNN change their layout. */
enum { SPARE_BYTES = 64 << 20, KEPT_CHOICES = 1024, MOST_RATINGS = 2 * GS_CUDNN_CONVOLUTION_FWD_ALGO_COUNT };

/* All that the choice of an algorithm depends on. It has no padding, so it is compared as bytes. */
typedef struct {
    GsCudnnShape shape;
    int made, math, benchmark, deterministic;
} Problem;

typedef struct {
    int algorithm, math;
    size_t bytes;
} Choice;

typedef struct {
    Problem problem;
    const GsConvolution *convolution;
    GsDtype dtype;
    int first, second; /* the operands that are read, in cuDNN's order */
    char *data[3];
    int64_t most_bytes;
} Call;

static GsCudnn cudnn;
static void *handle;
static struct {
    Problem problem;
    Choice choice;
} kept[KEPT_CHOICES];

/* Statuses come in families of a thousand. */
static GsCudnnOutcome outcome_of(int status, const char *doing) {
    if (!status)
        return GS_CUDNN_DONE;
    if (status / 1000 * 1000 == GS_CUDNN_STATUS_NOT_SUPPORTED)
        return GS_CUDNN_REFUSED;
    const bool full = status == GS_CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    PyErr_Format(full ? gs_cuda.out_of_memory_error : PyExc_RuntimeError,
                 "CUDA error: cuDNN gave %s in %s. `backends.cudnn.enabled = False` does without it",
                 cudnn.error_text(status), doing);
    return GS_CUDNN_FAILED;
}

static GsCudnnOutcome create_handle(void) {
    void *made;
    if (!gs_cuda_enter())
        return GS_CUDNN_FAILED;
    const int status = gs_cuda_leave(cudnn.create(&made));
    handle = status ? NULL : made;
    return outcome_of(status, "cudnnCreate");
}

static GsCudnnOutcome start(void *library) {
#define FIND(member, symbol, type)                                                                                     \
    if (!gs_cuda_find_symbol(&cudnn.member, library, "cuDNN", #symbol))                                                \
        return GS_CUDNN_FAILED;
    GS_EACH_CUDNN_FUNCTION(FIND)
    GsCudnnOutcome outcome = outcome_of(cudnn.convolution ? 0 : gs_cudnn_create_descriptors(&cudnn), "a descriptor");
    if (outcome == GS_CUDNN_DONE && !(outcome = create_handle()) && gs_cuda_make_room())
        outcome = create_handle();
    return outcome;
}

static GsCudnnOutcome find_and_start(void) {
    void *library;
    if (!gs_cuda_find_library(&library, "gradsmith._cuda.cudnn", "handle"))
        return GS_CUDNN_FAILED;
    return !library ? GS_CUDNN_REFUSED : handle ? GS_CUDNN_DONE : start(library);
}

static GsCudnnOutcome read_settings(Problem *problem, GsDtype dtype) {
    if (!gs_cuda_is_on(GS_CUDA_CUDNN_ENABLED))
        return GS_CUDNN_REFUSED;
    problem->benchmark = gs_cuda_is_on(GS_CUDA_CUDNN_BENCHMARK);
    problem->deterministic = gs_cuda_is_on(GS_CUDA_CUDNN_DETERMINISTIC) || gs_cuda_is_on(GS_CUDA_DETERMINISTIC);
    problem->math = gs_is_narrow_float(dtype)                                   ? GS_CUDNN_TENSOR_OP_MATH
                    : dtype == GS_FLOAT32 && !gs_cuda_is_on(GS_CUDA_CUDNN_TF32) ? GS_CUDNN_FMA_MATH
                                                                                : GS_CUDNN_DEFAULT_MATH;
    return handle ? GS_CUDNN_DONE : find_and_start();
}

/* False if a size is more than cuDNN's ints can count, or the memory is not aligned for its vector loads. */
static bool describe(Call *call) {
    const GsConvolution *c = call->convolution;
    GsCudnnShape *shape = &call->problem.shape;
    const int skipped = c->input[0] == 1 && c->kernel[0] == 1 && !c->padding[0];
    const int64_t inputs = c->groups * c->input_channels, outputs = c->groups * c->output_channels;
    const int64_t leading[3][2] = {{c->batch, inputs}, {outputs, c->input_channels}, {c->batch, outputs}};
    const int64_t *const extents[] = {c->input, c->kernel, c->output};
    *shape = (GsCudnnShape){.type = call->dtype == GS_FLOAT32   ? GS_CUDNN_DATA_FLOAT
                                    : call->dtype == GS_FLOAT64 ? GS_CUDNN_DATA_DOUBLE
                                    : call->dtype == GS_FLOAT16 ? GS_CUDNN_DATA_HALF
                                                                : GS_CUDNN_DATA_BFLOAT16,
                            .channels_last = c->channels_last,
                            .groups = c->groups,
                            .dims = 3 - skipped};
    for (int k = 0; k < 3; k++) {
        const int64_t elements = leading[k][0] * leading[k][1] * gs_volume(extents[k]);
        if (elements > INT32_MAX || c->input[k] + 2 * c->padding[k] > INT32_MAX || (uintptr_t)call->data[k] % 16)
            return false;
        call->most_bytes += 2 * elements * c->size;
        for (int d = 0; d < shape->dims + 2; d++)
            shape->sizes[k][d] = d < 2 ? leading[k][d] : extents[k][d - 2 + skipped];
    }
    for (int d = 0; d < shape->dims; d++) {
        shape->padding[d] = c->padding[d + skipped];
        shape->stride[d] = c->stride[d + skipped];
        shape->dilation[d] = c->dilation[d + skipped];
    }
    return true;
}

/* The handle and the descriptors are shared, so no other thread may run between this and their use. */
static int prepare(const Call *call, int math) {
    const int status = cudnn.set_stream(handle, gs_cuda_host.stream);
    return status ? status : gs_cudnn_describe(&cudnn, &call->problem.shape, math);
}

/* Running short of memory rules an algorithm out, and is no error. */
static GsCudnnOutcome take_workspace(GsTensor **workspace, int64_t bytes) {
    if ((*workspace = gs_empty_on(GS_CUDA, GS_UINT8, 1, &bytes, NULL)))
        return GS_CUDNN_DONE;
    if (!PyErr_ExceptionMatches(gs_cuda.out_of_memory_error))
        return GS_CUDNN_FAILED;
    PyErr_Clear();
    return GS_CUDNN_REFUSED;
}

/* The output starts as the bias, so that a 16-bit result is rounded once. */
static bool spread_bias(const Call *call) {
    const GsConvolution *c = call->convolution;
    const int64_t channels = c->groups * c->output_channels, places = gs_volume(c->output);
    GsIteration copy;
    copy.ndim = 3;
    copy.sizes[0] = c->channels_last ? c->batch * places : c->batch;
    copy.sizes[1] = channels;
    copy.sizes[2] = c->channels_last ? 1 : places;
    for (int64_t d = 2, stride = c->size; d >= 0; stride *= copy.sizes[d--]) {
        copy.arrays[0].strides[d] = d == 1 ? c->size : 0;
        copy.arrays[1].strides[d] = stride;
    }
    gs_plan_copy(&copy, c->output_data, call->dtype, c->bias, call->dtype);
    return gs_cuda_copy(&copy, false);
}

static GsCudnnOutcome run(const Call *call, Choice choice) {
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    const bool wide = call->dtype == GS_FLOAT64, adds = call->convolution->bias != NULL;
    const int made = call->problem.made;
    GsTensor *workspace;
    GsCudnnOutcome outcome = take_workspace(&workspace, choice.bytes);
    if (outcome == GS_CUDNN_DONE && (outcome = (!adds || spread_bias(call)) && gs_cuda_enter())) {
        int status = prepare(call, choice.math);
        if (!status)
            status = cudnn.directions[made].run(
                handle, wide ? (void *)&doubles[1] : (void *)&singles[1], cudnn.operands[call->first],
                call->data[call->first], cudnn.operands[call->second], call->data[call->second], cudnn.convolution,
                choice.algorithm, choice.bytes ? workspace->data : NULL, choice.bytes,
                wide ? (void *)&doubles[adds] : (void *)&singles[adds], cudnn.operands[made], call->data[made]);
        outcome = outcome_of(gs_cuda_leave(status), "a convolution");
    }
    gs_let_go(workspace);
    return outcome;
}

/* The best come first: by trial if there is a workspace to try them in, and otherwise by cuDNN's guess. */
static GsCudnnOutcome rate(const Call *call, const GsTensor *workspace, GsCudnnRating *ratings, int *count) {
    const int made = call->problem.made;
    void *first = cudnn.operands[call->first], *second = cudnn.operands[call->second], *result = cudnn.operands[made];
    if (!gs_cuda_enter())
        return GS_CUDNN_FAILED;
    int status = prepare(call, call->problem.math);
    if (!status && workspace)
        status = cudnn.directions[made].measure(handle, first, call->data[call->first], second,
                                                call->data[call->second], cudnn.convolution, result, call->data[made],
                                                MOST_RATINGS, count, ratings, workspace->data, workspace->numel);
    else if (!status)
        status = cudnn.directions[made].guess(handle, first, second, cudnn.convolution, result, MOST_RATINGS, count,
                                              ratings);
    return outcome_of(gs_cuda_leave(status), "the choice of an algorithm");
}

/* A rating may name a kind of maths that would round float32 more than the program allows, so only 16-bit floats
 * follow it. The workspace is then asked for again. */
static GsCudnnOutcome consider(const Call *call, const GsCudnnRating *rating, Choice *choice) {
    const int made = call->problem.made;
    if (rating->status || (call->problem.deterministic && rating->determinism != GS_CUDNN_DETERMINISTIC))
        return GS_CUDNN_REFUSED;
    *choice = (Choice){rating->algo, gs_is_narrow_float(call->dtype) ? rating->mathType : call->problem.math, 0};
    if (!gs_cuda_enter())
        return GS_CUDNN_FAILED;
    int status = prepare(call, choice->math);
    if (!status)
        status = cudnn.directions[made].workspace(handle, cudnn.operands[call->first], cudnn.operands[call->second],
                                                  cudnn.convolution, cudnn.operands[made], choice->algorithm,
                                                  &choice->bytes);
    const GsCudnnOutcome outcome = outcome_of(gs_cuda_leave(status), "the size of a workspace");
    return outcome == GS_CUDNN_DONE && choice->bytes > (size_t)call->most_bytes ? GS_CUDNN_REFUSED : outcome;
}

static GsCudnnOutcome choose_and_run(const Call *call, Choice *choice) {
    GsCudnnRating ratings[MOST_RATINGS];
    GsTensor *workspace = NULL;
    int count = 0;
    /* Trials wait for the card, which the draft of a graph cannot. */
    if (call->problem.benchmark && !gs_cuda_host.is_drafting && !take_workspace(&workspace, call->most_bytes))
        return GS_CUDNN_FAILED;
    GsCudnnOutcome outcome = rate(call, workspace, ratings, &count);
    gs_let_go(workspace);
    if (outcome != GS_CUDNN_DONE)
        return outcome;
    outcome = GS_CUDNN_REFUSED;
    for (int i = 0; i < count && outcome == GS_CUDNN_REFUSED; i++)
        if ((outcome = consider(call, &ratings[i], choice)) == GS_CUDNN_DONE)
            outcome = run(call, *choice);
    return outcome;
}

/* Where the problem's choice is kept, or else a free place nearby, or else one to give up. */
static int place_of(const Problem *problem) {
    enum { NEARBY = 8 };
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof *problem; i++)
        hash = (hash + ((const uint8_t *)problem)[i]) * UINT64_C(0x9E3779B97F4A7C15);
    const int first = (hash >> 32) % (KEPT_CHOICES - NEARBY);
    for (int at = first; at < first + NEARBY; at++)
        if (!kept[at].problem.shape.dims || !memcmp(&kept[at].problem, problem, sizeof *problem))
            return at;
    return first;
}

GsCudnnOutcome gs_cudnn_convolve(const GsConvolution *c, GsDtype dtype) {
    Call call = {.problem.made = c->made,
                 .convolution = c,
                 .dtype = dtype,
                 .first = c->made == GS_MAKE_INPUT ? GS_MAKE_WEIGHT : GS_MAKE_INPUT,
                 .second = c->made == GS_MAKE_OUTPUT ? GS_MAKE_WEIGHT : GS_MAKE_OUTPUT,
                 .data = {c->input_data, c->weight_data, c->output_data},
                 .most_bytes = SPARE_BYTES};
    GsCudnnOutcome outcome = describe(&call) ? read_settings(&call.problem, dtype) : GS_CUDNN_REFUSED;
    if (outcome != GS_CUDNN_DONE)
        return outcome;
    const int place = place_of(&call.problem);
    Choice choice = kept[place].choice;
    if (!memcmp(&kept[place].problem, &call.problem, sizeof call.problem) &&
        (outcome = run(&call, choice)) != GS_CUDNN_REFUSED)
        return outcome;
    if ((outcome = choose_and_run(&call, &choice)) == GS_CUDNN_DONE) {
        kept[place].problem = call.problem;
        kept[place].choice = choice;
    }
    return outcome;
}
