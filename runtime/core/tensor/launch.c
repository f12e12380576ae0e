#include "tensor/launch.h"

#include "tensor/results.h"

bool (*gs_launch_observer)(GsLaunch *launch);

bool gs_launch_by_detour(GsLaunch *launch) {
    static _Thread_local bool inside;
    if (gs_is_rehearsing())
        gs_result_plan->launches++;
    if (!gs_launch_observer || inside || gs_is_rehearsing())
        return gs_carry_out(launch);
    inside = true;
    const bool ok = gs_launch_observer(launch);
    inside = false;
    return ok;
}
