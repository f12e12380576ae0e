/* The card's side of the layers' kernels. Their arguments have been checked, and describe the card's memory, which the
 * caller keeps alive even if Python runs. A function that returns false has set an exception. */
#ifndef GS_CUDA_LAYERS_H
#define GS_CUDA_LAYERS_H

#include "convolution/shape.h"
#include "cuda/tensors.h"
#include "cuda_layers.h"
#include "sequences/attention.h"
#include "sequences/recurrence.h"

/* Here the operands may also be 16-bit floats. */
bool gs_cuda_convolve(const GsConvolution *c, GsDtype dtype);
bool gs_cuda_pool(GsCudaPooling pooling);
/* In place of the streams, dropout has a key for each head. gs_cuda_flip gives the mask that those keys stand for. */
bool gs_cuda_attend(const GsAttention *attention, const int64_t *dropout_keys);
bool gs_cuda_flip(GsCudaFlips flips);
/* `weight` is the tensor of r->weight. */
bool gs_cuda_recur(const GsRecurrence *r, GsTensor *weight, const GsTensor *first_state, GsTensor *const *results);

#endif
