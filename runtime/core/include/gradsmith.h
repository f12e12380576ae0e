/* The contract between the core and every op module, the built-in one included.
 *
 * Another package's wheel is compiled against this file and must outlive our upgrades. So enumerators and the members
 * of GsRuntime, GsOp, GsModule, GsFrame and GsTile are only ever appended, with GS_ABI_VERSION raised, and the other
 * structs never change. */
#ifndef GRADSMITH_H
#define GRADSMITH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GS_ABI_VERSION 2

typedef struct GsTensor GsTensor;
typedef struct GsFrame GsFrame;
typedef struct GsOp GsOp;
typedef struct GsNative GsNative; /* the hand-written C of a built-in op */

/* Values */

typedef enum {
    GS_BOOL,
    GS_UINT8,
    GS_INT32,
    GS_INT64,
    GS_FLOAT32,
    GS_FLOAT64,
    /* Since version 2 */
    GS_FLOAT16,
    GS_BFLOAT16,
    GS_INT8,
    GS_INT16,
    GS_UINT16,
    GS_UINT32,
    GS_UINT64,
    GS_COMPLEX64,
    GS_COMPLEX128,
} GsDtype;

typedef enum {
    GS_NONE,
    GS_TENSOR,
    GS_FLAG,
    GS_INT,
    GS_FLOAT,
    GS_INTS,
    GS_TENSORS,
    GS_TEXT,
    GS_DTYPE,
    GS_OBJECT,
    GS_FAILED, /* a Python exception is set */
} GsKind;

/* An argument or a result. An owned value holds its tensor or list until it is dropped; any other borrows it. */
typedef struct {
    uint8_t kind;
    bool owned;
    int32_t count; /* a list's length; a text's position among its parameter's choices; 1 for an unsigned integer */
    union {
        GsTensor *tensor;
        GsTensor **tensors; /* an element may be NULL */
        int64_t integer;    /* also a flag or a dtype */
        double real;
        int64_t *integers;
        const char *text;
        void *object;
    };
} GsValue;

#ifndef __cplusplus
static inline GsValue gs_none(void) { return (GsValue){.kind = GS_NONE}; }
static inline GsValue gs_flag(bool flag) { return (GsValue){.kind = GS_FLAG, .integer = flag}; }
static inline GsValue gs_int(int64_t integer) { return (GsValue){.kind = GS_INT, .integer = integer}; }
static inline GsValue gs_float(double real) { return (GsValue){.kind = GS_FLOAT, .real = real}; }
static inline GsValue gs_text(const char *text) { return (GsValue){.kind = GS_TEXT, .text = text}; }
static inline GsValue gs_dtype(GsDtype dtype) { return (GsValue){.kind = GS_DTYPE, .integer = dtype}; }
static inline double gs_real(GsValue number) { return number.kind == GS_FLOAT ? number.real : (double)number.integer; }
#endif

/* Fused loops. They see plain pointers and know nothing of tensors or Python. */

enum { GS_ISAS = 3, GS_VECTOR_BYTES = 64 };
typedef enum { GS_LOOP_F32, GS_LOOP_F64, GS_LOOP_I32, GS_LOOP_I64, GS_LOOP_TYPES = 8 } GsLoopType;

/* Rows of contiguous elements. Element i of a row is at index `i & mask`: with a mask of 0 the row is one value,
 * repeated to fill a whole vector. */
typedef struct {
    char *data;
    int64_t row_stride; /* in bytes */
    int64_t mask;
} GsOperand;

/* A scalar argument, in the form for floating-point loops and in the form for integer loops. */
typedef struct {
    double real;
    int64_t integer;
} GsNumber;

typedef struct {
    int64_t rows, columns;
    const GsOperand *operands; /* inputs, then outputs */
    const GsNumber *numbers;
    uint64_t needs;  /* a bit for each output that is wanted */
    uint64_t absent; /* a bit for each slot that holds None */
    char *scratch;   /* aligned rows, each rounded up to whole vectors */
} GsTile;

/* Returns 0, or the position from 1 of a requirement that an element broke. */
typedef int (*GsLoop)(const GsTile *tile);

/* A reduction's loop is told through `needs` which steps are due, and in which direction. */
enum { GS_REDUCE_MAP = 1, GS_REDUCE_FINISH = 2, GS_REDUCE_DOWN_COLUMNS = 4 };

typedef struct {
    GsLoop loops[GS_LOOP_TYPES][GS_ISAS];
    int32_t input_count, number_count, scratch_rows;
    const uint8_t *inputs, *numbers; /* the slots that they are read from */
} GsKernel;

/* Op descriptions. A formula reads its names from the slots of a frame, which are, in order: the arguments, the
 * results, the results' gradients, the saved queries, the arguments' tangents, and shared sub-expressions. */

typedef GsValue (*GsFormula)(GsFrame *frame);

typedef enum { GS_POINTWISE, GS_ROWWISE, GS_REDUCTION, GS_VIEW, GS_KERNEL, GS_COMPOSITE } GsOpKind;

typedef enum {
    GS_TYPE_TENSOR,
    GS_TYPE_TENSORS,
    GS_TYPE_SCALAR,
    GS_TYPE_FLOAT,
    GS_TYPE_INT,
    GS_TYPE_INTS,
    GS_TYPE_BOOL,
    GS_TYPE_STR,
    GS_TYPE_DTYPE,
    GS_TYPE_GENERATOR,
} GsType;

/* An argument's part in dtype promotion. A loop reads an exact index as int64, and all others in its own dtype. */
typedef enum { GS_ROLE_PROMOTED, GS_ROLE_CAST, GS_ROLE_FITS, GS_ROLE_BOOL, GS_ROLE_INDEX, GS_ROLE_EXACT_INDEX } GsRole;

/* The promoted dtypes that an op takes. */
typedef enum { GS_ACCEPTS_ALL, GS_ACCEPTS_NUMERIC, GS_ACCEPTS_FLOATING, GS_ACCEPTS_INTEGRAL } GsAccepts;

/* How a result's dtype follows from the promoted one. */
typedef enum {
    GS_RESULT_SAME,
    GS_RESULT_BOOL,
    GS_RESULT_NUMBER, /* bool becomes int64 */
    GS_RESULT_WIDE,   /* bool and integers become int64 */
    GS_RESULT_FLOAT,  /* bool and integers become the default float */
    GS_RESULT_INDEX,  /* always int64, and loops write and read it as that */
} GsResultRule;

typedef struct {
    const char *name;
    uint8_t type, role;
    bool optional, keyword_only, has_default, written;
    bool passes_grad; /* its gradient is usually `grad` itself, so it stays out of the fused loop */
    GsValue default_value;
    const char *const *choices; /* of a str; ends with NULL, and "\n" stands for any other text */
    GsFormula gradient;         /* op by op; NULL if it is not differentiable */
} GsParameter;

typedef struct {
    const char *name; /* NULL if unnamed */
    uint8_t rule;
    bool differentiable, per_row;
    int8_t target;     /* the written parameter that it is stored in, or -1 */
    GsFormula tangent; /* forward mode, op by op */
} GsResult;

typedef struct {
    const char *name;
    int32_t slot;
    uint64_t needed_by; /* a bit for each parameter whose gradient reads it */
    GsFormula query;    /* computes it from the arguments; NULL for an argument or a result */
} GsSave;

typedef struct {
    const char *exception, *message;
    GsFormula holds; /* NULL where the fused loop tests it */
} GsRequirement;

/* How a `kernel` op runs on CUDA tensors: its C sees to it, it only asks about them, it goes through the host,
 * `forward` stands in for it, or its C sees to it with additions in no fixed order. */
typedef enum { GS_CUDA_KERNEL, GS_CUDA_QUERY, GS_CUDA_HOST, GS_CUDA_FORMULA, GS_CUDA_ATOMIC } GsCudaForm;

struct GsOp {
    const char *name, *signature;
    const char *node_name; /* NULL if it records no Node of its own */
    uint8_t kind, accepts;
    bool needs_float;    /* it has no integer loops */
    bool needs_elements; /* an empty row or reduction has no value */
    bool untracked;      /* it writes in place whatever the grad mode */
    bool returns_list;
    int8_t dim, keepdim, dtype; /* the parameters with these meanings, or -1 */
    int32_t parameter_count, result_count, save_count, requirement_count, tangent_slot, slot_count;
    const GsParameter *parameters;
    const GsResult *results;
    const GsSave *saves;
    const GsRequirement *requirements;
    const GsNative *native;
    GsFormula forward;
    const GsKernel *fused_forward, *fused_backward;
    const char *const *callee_names; /* ends with NULL; a leading dot means an op of the same module */
    const GsOp **callees;            /* filled in by the core */
    void *state;                     /* the core's */
    uint8_t cuda_form;
    /* Since version 2 */
    const int8_t *layout;   /* the parameters whose order in memory a pointwise result takes, then -1; NULL means all */
    bool sizes_from_values; /* it has no shape rule */
    bool floats_pass;       /* no floating-point element can break a requirement */
};

enum { GS_API_FUNCTION = 1, GS_API_IN_PLACE = 2, GS_API_FACTORY = 4 };

/* A Python name, with the overloads that it chooses among. */
typedef struct {
    const char *name, *doc;
    const char *operator_name; /* such as "__mul__", or NULL */
    uint32_t api;
    int32_t overload_count;
    GsOp *const *overloads;
    void (*method)(void); /* its fastcall entry point as a method, or NULL */
} GsFunction;

/* The core's services. Each consumes the values that it is given and returns an owned one. After a failure they do
 * nothing but drop their arguments, so a formula needs no error handling. */
typedef struct {
    uint32_t version;
    GsValue (*call)(GsFrame *frame, const GsOp *op, int count, GsValue *arguments);
    GsValue (*list)(GsFrame *frame, GsKind kind, int count, GsValue *items);
    GsValue (*pick)(GsFrame *frame, GsValue tensors, int index);
    GsValue (*same)(GsFrame *frame, GsValue left, GsValue right);
    bool (*truth)(GsFrame *frame, GsValue value);
    /* Evaluates `formula` on first use and keeps it in a slot. The result is borrowed. */
    GsValue (*share)(GsFrame *frame, int slot, GsFormula formula);
    /* A fastcall from Python: all the pointers are PyObject's, and the result is a new reference. */
    void *(*invoke)(const GsFunction *function, void *self, void *const *arguments, intptr_t count, void *keywords);
    /* Calls a public function that is written in Python. `recipe` is JSON, for `_op_files/recipes.py`. */
    GsValue (*follow)(GsFrame *frame, const char *recipe, int count, GsValue *arguments);
} GsRuntime;

struct GsFrame {
    const GsRuntime *runtime;
    const GsOp *op;
    GsValue *slots;
    uint64_t absent; /* a bit for each slot that stands for None */
    bool failed;
};

typedef struct {
    uint32_t abi_version;
    int32_t op_count, function_count;
    GsOp *const *ops;
    const GsFunction *functions;
    const GsRuntime **runtime; /* filled in by the core */
    const char *details;       /* JSON: each op's formulas, source and place in its file */
} GsModule;

#endif
