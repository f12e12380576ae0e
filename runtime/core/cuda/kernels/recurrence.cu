/* All of one step of a recurrent layer but its matrix product, forward and back: a thread for each unit of each
 * sequence. The formulas, and what is kept, are those of sequences/recurrence.c. */
#include "cuda_layers.h"
#include "device_kernels.cuh"

enum { LSTM, GRU, TANH, RELU }; /* as GsCell */

template <typename Real> GS_DEVICE Real logistic(Real x) { return 1 / (1 + GS(exp, -x)); }

/* The unit's element of the `index`th of `count` parts of a row. */
#define PART(member, count, index) (((Real *)job.member)[(item * (count) + (index)) * job.width + unit])
#define ONE(member) (((Real *)job.member)[i])

template <typename Real> GS_DEVICE void step(const GsCudaStep &job) {
    GS_GRID_STRIDE(i, job.batch * job.width) {
        const int64_t item = i / job.width, unit = i % job.width;
        if (job.cell == LSTM) {
            const auto total = [&](int gate) { return PART(projected, 4, gate) + PART(own, 4, gate); };
            const Real into = logistic(total(0)), forget = logistic(total(1));
            const Real update = GS(tanh, total(2)), output = logistic(total(3));
            const Real cell = forget * ONE(earlier_cell) + into * update;
            PART(kept, 4, 0) = into, PART(kept, 4, 1) = forget, PART(kept, 4, 2) = update, PART(kept, 4, 3) = output;
            ONE(cells) = cell, ONE(states) = output * GS(tanh, cell);
        } else if (job.cell == GRU) {
            const auto share = [&](int gate) {
                return PART(own, 3, gate) + (job.bias ? ((const Real *)job.bias)[gate * job.width + unit] : 0);
            };
            const Real reset = logistic(PART(projected, 3, 0) + share(0));
            const Real keep = logistic(PART(projected, 3, 1) + share(1));
            const Real own_new = share(2), candidate = GS(tanh, PART(projected, 3, 2) + reset * own_new);
            PART(kept, 4, 0) = reset, PART(kept, 4, 1) = keep, PART(kept, 4, 2) = own_new, PART(kept, 4, 3) = candidate;
            ONE(states) = (ONE(earlier_state) - candidate) * keep + candidate;
        } else {
            const Real total = ONE(projected) + ONE(own);
            ONE(states) = job.cell == TANH ? GS(tanh, total) : total < 0 ? 0 : total;
        }
    }
}

/* The product that follows adds to the carried state. */
template <typename Real> GS_DEVICE void step_back(const GsCudaStep &job) {
    GS_GRID_STRIDE(i, job.batch * job.width) {
        const int64_t item = i / job.width, unit = i % job.width;
        const Real grad = ONE(state_grads) + (job.carries ? ONE(carried_state) : 0);
        Real carried = 0;
        if (job.cell == LSTM) {
            const Real into = PART(kept, 4, 0), forget = PART(kept, 4, 1);
            const Real update = PART(kept, 4, 2), output = PART(kept, 4, 3), squashed = GS(tanh, ONE(cells));
            const Real slope =
                ONE(cell_grads) + (job.carries ? ONE(carried_cell) : 0) + grad * output * (1 - squashed * squashed);
            PART(projected_grads, 4, 0) = slope * update * (1 - into) * into;
            PART(projected_grads, 4, 1) = slope * ONE(earlier_cell) * (1 - forget) * forget;
            PART(projected_grads, 4, 2) = slope * into * (1 - update * update);
            PART(projected_grads, 4, 3) = grad * squashed * (1 - output) * output;
            ONE(carried_cell) = slope * forget;
        } else if (job.cell == GRU) {
            const Real reset = PART(kept, 4, 0), keep = PART(kept, 4, 1), candidate = PART(kept, 4, 3);
            const Real of_new = grad * (1 - keep) * (1 - candidate * candidate);
            const Real of_reset = of_new * PART(kept, 4, 2) * (1 - reset) * reset;
            const Real of_keep = grad * (ONE(earlier_state) - candidate) * (1 - keep) * keep;
            PART(projected_grads, 3, 0) = PART(own_grads, 3, 0) = of_reset;
            PART(projected_grads, 3, 1) = PART(own_grads, 3, 1) = of_keep;
            PART(projected_grads, 3, 2) = of_new, PART(own_grads, 3, 2) = of_new * reset;
            carried = grad * keep;
        } else {
            const Real state = ONE(states);
            ONE(projected_grads) = job.cell == TANH ? grad * (1 - state * state) : state <= 0 ? 0 : grad;
        }
        ONE(carried_state) = carried;
    }
}

GS_FLOAT_ENTRIES(step, GsCudaStep)
GS_FLOAT_ENTRIES(step_back, GsCudaStep)
