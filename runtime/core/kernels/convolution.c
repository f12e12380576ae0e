/* Convolution in one to three dimensions. It is bilinear, so with its two adjoints it is closed under differentiation.
 * Each of the three takes two of the input, the weight and the output, and makes the third. */
#include "kernels/kernels.h"

#include "convolution/convolution.h"
#include "cuda/layers.h"

enum { INPUT = GS_MAKE_INPUT, WEIGHT = GS_MAKE_WEIGHT, OUTPUT = GS_MAKE_OUTPUT, BIAS };
enum { STRIDE, PADDING, DILATION, GROUPS };

static bool check_options(const GsValue *options, int dims, const char *const *names, int count) {
    for (int i = 0; i < count; i++) {
        bool valid = options[i].count == dims;
        for (int d = 0; valid && d < dims; d++)
            valid = options[i].integers[d] >= (i != PADDING) && options[i].integers[d] <= INT32_MAX;
        if (!valid)
            return GS_REFUSE(PyExc_RuntimeError, "the %s must be %d %s number(s) below 2^31, but it is %s", names[i],
                             dims, i == PADDING ? "non-negative" : "positive",
                             gs_show_shape(options[i].integers, options[i].count).text);
    }
    return true;
}

static bool infer_output(GsShape *output, GsValue input, GsValue weight, const GsValue *options) {
    static const char *const names[] = {"stride", "padding", "dilation"};
    const int64_t groups = options[GROUPS].integer;
    if (weight.count < 3 || weight.count > 5 || input.count != weight.count)
        return GS_REFUSE(PyExc_RuntimeError, "the input and the weight must both have 3, 4 or 5 dimensions");
    if (!check_options(options, input.count - 2, names, 3))
        return false;
    if (groups <= 0 || weight.integers[0] < groups || weight.integers[0] % groups)
        return GS_REFUSE(PyExc_RuntimeError, "groups must be positive and divide the weight's %lld channels",
                         (long long)weight.integers[0]);
    if (input.integers[1] % groups || input.integers[1] / groups != weight.integers[1])
        return GS_REFUSE(PyExc_RuntimeError,
                         "with groups=%lld and a weight of shape %s, the input must have %lld channels, not %lld",
                         (long long)groups, gs_show_shape(weight.integers, weight.count).text,
                         (long long)(weight.integers[1] * groups), (long long)input.integers[1]);
    *output = (GsShape){input.count, {input.integers[0], weight.integers[0]}};
    for (int d = 0; d < input.count - 2; d++) {
        const int64_t size = input.integers[d + 2], kernel = weight.integers[d + 2];
        if (size < 0 || size > INT32_MAX || kernel <= 0 || kernel > INT32_MAX)
            return GS_REFUSE(PyExc_RuntimeError, "the sizes of the input and the kernel must be from 1 to 2^31");
        const int64_t padded = size + 2 * options[PADDING].integers[d];
        const int64_t reach = (kernel - 1) * options[DILATION].integers[d] + 1;
        if (reach > padded)
            return GS_REFUSE(PyExc_RuntimeError,
                             "Kernel size (%lld) can't be greater than the padded input size (%lld)", (long long)reach,
                             (long long)padded);
        output->sizes[d + 2] = (padded - reach) / options[STRIDE].integers[d] + 1;
    }
    return true;
}

GS_ANSWER(convolved_sizes) {
    GsShape shape;
    return infer_output(&shape, arguments[0], arguments[1], arguments + 2) ? gs_new_ints(shape.sizes, shape.ndim)
                                                                           : gs_failure();
}

static const int64_t *channels_last_strides(int64_t *strides, int ndim, const int64_t *sizes) {
    strides[1] = 1;
    for (int64_t d = ndim - 1, stride = gs_max(sizes[1], 1); d >= 0; stride *= gs_max(sizes[d], 1), d -= 1 + (d == 2))
        strides[d] = stride;
    return strides;
}

/* As in PyTorch, the order of the strides decides, and a tensor that could be either has its channels first. */
static bool suggests_channels_last(const GsTensor *tensor) {
    if (!tensor || tensor->ndim < 4 || !tensor->numel || !tensor->strides[1])
        return false;
    int64_t least = tensor->strides[1] * tensor->sizes[1];
    for (int d = tensor->ndim - 1; d >= 0; d -= 1 + (d == 2)) {
        if (tensor->strides[d] < least || (d == 0 && least == tensor->strides[1]))
            return false;
        least = tensor->strides[d] * tensor->sizes[d];
    }
    return true;
}

/* PyTorch's volumes keep their channels last only in a batch of float32, and code may `view` the others. */
static bool has_channels_last(const GsValue *given) {
    const GsTensor *images = given[given[INPUT].kind == GS_TENSOR ? INPUT : OUTPUT].tensor;
    if (images->ndim == 5 && (images->dtype != GS_FLOAT32 || images->sizes[0] == 1))
        return false;
    return suggests_channels_last(gs_tensor_of(given[INPUT])) || suggests_channels_last(gs_tensor_of(given[WEIGHT])) ||
           suggests_channels_last(gs_tensor_of(given[OUTPUT]));
}

static bool lies_channels_last(const GsTensor *tensor) {
    int64_t strides[GS_MAX_DIMS];
    channels_last_strides(strides, tensor->ndim, tensor->sizes);
    bool lies_so = true;
    for (int d = 0; d < tensor->ndim; d++)
        lies_so &= tensor->sizes[d] == 1 || tensor->strides[d] == strides[d];
    return lies_so;
}

/* A new reference to the tensor's own memory if it lies as wanted, and otherwise a copy. cuDNN wants it aligned too. */
static GsTensor *laid_out(GsTensor *tensor, bool channels_last) {
    const bool lies_so = channels_last ? lies_channels_last(tensor) : tensor->contiguous;
    if (lies_so && !gs_on_cuda(tensor))
        return gs_retain(tensor);
    if (lies_so && (uintptr_t)tensor->data % 16 == 0)
        return gs_detach(tensor);
    int64_t strides[GS_MAX_DIMS];
    GsTensor *laid = gs_empty_on(gs_device_of(tensor), tensor->dtype, tensor->ndim, tensor->sizes,
                                 channels_last ? channels_last_strides(strides, tensor->ndim, tensor->sizes) : NULL);
    if (laid && !gs_copy(laid, tensor))
        GS_REPLACE(laid, NULL);
    return laid;
}

static GsConvolution describe(GsTensor *const *t, int made, bool channels_last, const GsValue *options) {
    const int64_t groups = options[GROUPS].integer;
    GsConvolution c = {.made = made,
                       .size = gs_itemsize(t[INPUT]->dtype),
                       .channels_last = channels_last,
                       .input_data = t[INPUT]->data,
                       .weight_data = t[WEIGHT]->data,
                       .output_data = t[OUTPUT]->data,
                       .bias = t[BIAS] ? t[BIAS]->data : NULL,
                       .batch = t[INPUT]->sizes[0],
                       .groups = groups,
                       .input_channels = t[WEIGHT]->sizes[1],
                       .output_channels = t[WEIGHT]->sizes[0] / groups};
    for (int d = 0, e = t[INPUT]->ndim - 5; d < 3; d++, e++) {
        c.input[d] = e < 0 ? 1 : t[INPUT]->sizes[e + 2];
        c.output[d] = e < 0 ? 1 : t[OUTPUT]->sizes[e + 2];
        c.kernel[d] = e < 0 ? 1 : t[WEIGHT]->sizes[e + 2];
        c.stride[d] = e < 0 ? 1 : options[STRIDE].integers[e];
        c.padding[d] = e < 0 ? 0 : options[PADDING].integers[e];
        c.dilation[d] = e < 0 ? 1 : options[DILATION].integers[e];
    }
    return c;
}

static bool compute(GsTensor *const *t, int made, bool channels_last, const GsValue *options) {
    if (!t[INPUT]->numel || !t[WEIGHT]->numel || !t[OUTPUT]->numel)
        return gs_fill(t[made], gs_int(0));
    const GsConvolution c = describe(t, made, channels_last, options);
    if (gs_on_cuda(t[made]))
        return gs_cuda_convolve(&c, t[made]->dtype);
    PyThreadState *state = gs_unlock(t[INPUT]->numel + t[WEIGHT]->numel + t[OUTPUT]->numel);
    const bool ok = gs_convolve(&c);
    gs_relock(state);
    return ok || !gs_failed(gs_out_of_memory());
}

/* `given` has a value for the input, the weight, the output and the bias. The one to be made is its sizes, or None. */
static bool declare(GsResults *results, const GsValue *given, int made, const GsValue *options) {
    const GsDtype dtype = given[made == INPUT ? OUTPUT : INPUT].tensor->dtype;
    GsValue sizes[BIAS + 1];
    GsShape output;
    for (int i = 0; i <= BIAS; i++) {
        const GsTensor *tensor = gs_tensor_of(given[i]);
        if (tensor && tensor->dtype != dtype)
            return GS_REFUSE(PyExc_RuntimeError, "the input, the weight and the bias must have the same dtype");
        sizes[i] = tensor ? gs_lend_ints(tensor->sizes, tensor->ndim) : given[i];
    }
    if (!infer_output(&output, sizes[INPUT], sizes[WEIGHT], options))
        return false;
    if (given[BIAS].kind == GS_TENSOR && !gs_has_shape(given[BIAS].tensor, 1, &output.sizes[1]))
        return GS_REFUSE(PyExc_RuntimeError, "the bias must have one element for each of the %lld output channels",
                         (long long)output.sizes[1]);
    if (made != OUTPUT && !gs_has_shape(given[OUTPUT].tensor, output.ndim, output.sizes))
        return GS_REFUSE(PyExc_RuntimeError, "expected a tensor of shape %s, but got %s",
                         gs_show_shape(output.sizes, output.ndim).text, gs_shape_text(given[OUTPUT].tensor).text);
    const int64_t *shape = made == OUTPUT ? output.sizes : sizes[made].integers;
    int64_t strides[GS_MAX_DIMS];
    return gs_declare_strided(results, dtype, output.ndim, shape,
                              has_channels_last(given) ? channels_last_strides(strides, output.ndim, shape) : NULL);
}

static bool convolve(GsTensor *result, const GsValue *given, int made, const GsValue *options) {
    GsTensor *t[BIAS + 1] = {NULL};
    /* The result was declared before any 16-bit operands were widened. */
    const bool last = has_channels_last(given) && lies_channels_last(result);
    bool ok = true;
    for (int i = 0; ok && i <= BIAS; i++)
        if (i == made || given[i].kind == GS_TENSOR)
            ok = (t[i] = i == made ? gs_retain(result) : laid_out(given[i].tensor, last && i != BIAS)) != NULL;
    ok = ok && compute(t, made, last, options);
    for (int i = 0; i <= BIAS; i++)
        gs_let_go(t[i]);
    return ok;
}

#define CONVOLUTION(name, made, ...)                                                                                   \
    GS_SHAPE(name##_shape) { return declare(results, (GsValue[]){__VA_ARGS__}, made, arguments + 3); }                 \
    GS_RUN(name) { return convolve(results[0], (GsValue[]){__VA_ARGS__}, made, arguments + 3); }                       \
    GS_NARROW_ON_CARD_KERNEL(name, name##_shape, name, GS_C_REALS)

CONVOLUTION(convolution, OUTPUT, arguments[0], arguments[1], gs_none(), arguments[2]);
CONVOLUTION(convolution_input, INPUT, arguments[2], arguments[1], arguments[0], gs_none());
CONVOLUTION(convolution_weight, WEIGHT, arguments[0], arguments[2], arguments[1], gs_none());
