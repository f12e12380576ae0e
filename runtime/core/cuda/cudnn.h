/* Owns the link to cuDNN, and the choice of an algorithm for each convolution. */
#ifndef GS_CUDA_CUDNN_H
#define GS_CUDA_CUDNN_H

#include "convolution/shape.h"
#include "loops/dtype.h"

/* A failure has set an exception. A refusal has not, and may have written anything to the result. */
typedef enum { GS_CUDNN_FAILED, GS_CUDNN_DONE, GS_CUDNN_REFUSED } GsCudnnOutcome;

/* The caller keeps the operands alive, since Python may run. cuDNN refuses if it is switched off or missing, or has no
 * algorithm that fits. */
GsCudnnOutcome gs_cudnn_convolve(const GsConvolution *c, GsDtype dtype);

#endif
