#include "fetch.h"

enum { LINE = 64 };

void gs_plan_fetch(GsFetch *fetch, int64_t size, GsMatrix first, int64_t rows, int64_t columns, int64_t planes,
                   int64_t plane_stride, double steps) {
    if (first.column_stride != 1 && first.row_stride == 1) {
        gs_plan_fetch(fetch, size, gs_transposed(first), columns, rows, planes, plane_stride, steps);
        return;
    }
    if (first.column_stride != 1 || rows <= 0 || columns <= 0 || planes <= 0)
        return;
    if (first.row_stride <= columns) {
        columns += (rows - 1) * first.row_stride;
        rows = 1;
    }
    const uintptr_t start = (uintptr_t)first.data;
    const int64_t run_bytes = columns * size,
                  ragged = (start | first.row_stride * size | plane_stride * size) % LINE != 0;
    fetch->regions[fetch->count++] =
        (GsRegion){.at = start & -LINE,
                   .run = start,
                   .plane = start,
                   .run_bytes = run_bytes,
                   .rows = rows,
                   .row_stride = first.row_stride * size,
                   .plane_stride = plane_stride * size,
                   .rows_left = rows,
                   .planes_left = planes,
                   .lines_a_step = (double)planes * rows * ((run_bytes + LINE - 1) / LINE + ragged) / steps};
}

void gs_advance_fetch(GsFetch *fetch, int64_t steps) {
    for (GsRegion *region = fetch->regions; region < fetch->regions + fetch->count; region++) {
        GsRegion r = *region;
        int64_t lines = r.owed += steps * r.lines_a_step;
        r.owed -= lines;
        for (; lines > 0 && r.planes_left; lines--) {
            __builtin_prefetch((const void *)r.at, 0, 2);
            if ((r.at += LINE) < r.run + r.run_bytes)
                continue;
            r.run += r.row_stride;
            if (!--r.rows_left) {
                r.run = r.plane += r.plane_stride;
                r.rows_left = r.rows;
                r.planes_left--;
            }
            r.at = r.run & -LINE;
        }
        *region = r;
    }
}
