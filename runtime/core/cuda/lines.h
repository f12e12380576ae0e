/* Searches, scans and sorts along one dimension of a contiguous tensor on the card, which is seen as
 * [outer, length, inner] and is not empty. A function that returns false has set an exception. */
#ifndef GS_CUDA_LINES_H
#define GS_CUDA_LINES_H

#include "cuda/tensors.h"
#include "cuda_lines.h"

/* The caller fills in all of a job but its `lines` and its scratch memory. Each takes one launch, or two. */
bool gs_cuda_search(GsCudaSearch job, int64_t outer, int64_t length, int64_t inner);
bool gs_cuda_scan(GsCudaScan job, int64_t outer, int64_t length, int64_t inner);
/* The caller fills in all but `from`, `to` and `span`. */
bool gs_cuda_sort(GsCudaSort job);
/* The three results of `_runs`, as new references, for a contiguous matrix. It waits, to learn how many there are. */
bool gs_cuda_find_runs(const GsTensor *rows, bool sorts, GsTensor **results);

#endif
