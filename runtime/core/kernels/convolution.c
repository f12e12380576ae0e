/* Convolution in one to three dimensions. It is bilinear, so with its two adjoints it is closed under differentiation.
 * Each of the three takes two of the input, the weight and the output, and makes the third. */
#include "kernels/operands.h"

#include "machine/convolution.h"

enum { INPUT, WEIGHT, OUTPUT };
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

GS_KERNEL(convolved_sizes) {
    GsShape shape;
    return infer_output(&shape, arguments[0], arguments[1], arguments + 2) ? gs_new_ints(shape.sizes, shape.ndim)
                                                                           : gs_failure();
}

static GsConvolution describe(GsTensor *const *t, const GsValue *options) {
    const int64_t groups = options[GROUPS].integer;
    GsConvolution c = {.element_size = gs_itemsize(t[INPUT]->dtype),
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

static bool compute(GsTensor *const *t, int made, const GsTensor *bias, const GsValue *options) {
    if (!t[INPUT]->numel || !t[WEIGHT]->numel || !t[OUTPUT]->numel) {
        gs_fill(t[made], gs_int(0));
        return true;
    }
    const GsConvolution c = describe(t, options);
    char *input = t[INPUT]->data, *weight = t[WEIGHT]->data, *output = t[OUTPUT]->data;
    PyThreadState *state = gs_unlock(t[INPUT]->numel + t[WEIGHT]->numel + t[OUTPUT]->numel);
    const bool ok = made == OUTPUT  ? gs_convolve(&c, output, input, weight, bias ? bias->data : NULL)
                    : made == INPUT ? gs_convolve_to_input(&c, input, output, weight)
                                    : gs_convolve_to_weight(&c, weight, input, output);
    gs_relock(state);
    return ok || !gs_failed(gs_out_of_memory());
}

/* `given` has a value for the input, the weight, the output and the bias. The one to be made is its sizes, or None. */
static GsValue convolve(const GsValue *given, int made, const GsValue *options) {
    enum { BIAS = 3 };
    GsTensor *t[4] = {NULL};
    GsValue sizes[4];
    GsShape output;
    const GsDtype dtype = given[made == INPUT ? OUTPUT : INPUT].tensor->dtype;
    bool ok = true;
    for (int i = 0; ok && i < 4; i++) {
        if (given[i].kind == GS_TENSOR)
            ok = given[i].tensor->dtype == dtype
                     ? (t[i] = gs_hold(given[i].tensor, dtype)) != NULL
                     : GS_REFUSE(PyExc_RuntimeError, "the input, the weight and the bias must have the same dtype");
        sizes[i] = t[i] ? gs_lend_ints(t[i]->sizes, t[i]->ndim) : given[i];
    }
    ok = ok && infer_output(&output, sizes[INPUT], sizes[WEIGHT], options);
    if (ok && t[BIAS] && !gs_has_shape(t[BIAS], 1, &output.sizes[1]))
        ok = GS_REFUSE(PyExc_RuntimeError, "the bias must have one element for each of the %lld output channels",
                       (long long)output.sizes[1]);
    if (ok && made == OUTPUT)
        sizes[OUTPUT] = gs_lend_ints(output.sizes, output.ndim);
    else if (ok && !gs_has_shape(t[OUTPUT], output.ndim, output.sizes))
        ok = GS_REFUSE(PyExc_RuntimeError, "expected a tensor of shape %s, but got %s",
                       gs_show_shape(output.sizes, output.ndim).text, gs_shape_text(t[OUTPUT]).text);
    ok = ok && (t[made] = gs_empty(dtype, sizes[made].count, sizes[made].integers)) &&
         compute(t, made, t[BIAS], options);
    for (int i = 0; i < 4; i++)
        if (i != made)
            gs_let_go(t[i]);
    return gs_result(ok, t[made]);
}

GS_KERNEL(convolution) {
    return convolve((GsValue[]){arguments[0], arguments[1], gs_none(), arguments[2]}, OUTPUT, arguments + 3);
}
GS_KERNEL(convolution_input) {
    return convolve((GsValue[]){arguments[2], arguments[1], arguments[0], gs_none()}, INPUT, arguments + 3);
}
GS_KERNEL(convolution_weight) {
    return convolve((GsValue[]){arguments[0], arguments[2], arguments[1], gs_none()}, WEIGHT, arguments + 3);
}
