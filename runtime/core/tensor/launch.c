#include "tensor/launch.h"

#include "driver/driver.h"
#include "tensor/results.h"

bool (*gs_launch_observer)(GsLaunch *launch);

const GsKeeper *gs_keeper;

void gs_set_keeper(const GsKeeper *keeper) {
    gs_keeper = keeper;
    gs_storage_maker = keeper ? keeper->make_storage : NULL;
}

bool (*gs_batch_launcher)(GsLaunch *launch);

bool gs_launch_by_detour(GsLaunch *launch) {
    return gs_batching && launch->device != GS_META ? gs_batch_launcher(launch) : gs_launch_unbatched(launch);
}

bool gs_launch_unbatched(GsLaunch *launch) {
    return gs_keeper && launch->device != GS_META ? gs_keeper->launch(launch) : gs_launch_now(launch);
}

bool gs_launch_now(GsLaunch *launch) {
    static _Thread_local bool inside;
    if (gs_is_rehearsing())
        gs_result_plan->launches++;
    if (gs_cuda.has_streams)
        GS_EACH_TENSOR(launch, tensor, if (!gs_storage_visit(tensor->storage, gs_cuda_host.stream)) return false)
    if (!gs_launch_observer || inside || gs_is_rehearsing())
        return gs_carry_out(launch);
    inside = true;
    const bool ok = gs_launch_observer(launch);
    inside = false;
    return ok;
}
