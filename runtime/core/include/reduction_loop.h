/* The loop of every reduction, around the identity, map, combine and finish that its entry gives. */

/* Only the first pass maps, and only the last one finishes. */
GS_DEFINE(Vec, fetch, const GsTile *tile, bool map, Row row, int64_t i, int64_t left) {
    const Vec x = GS(load, row, i, left);
    return map ? GS(map, tile, x) : x;
}

GS_LOOP(forward) {
    GS_OPEN_TILE;
    const bool map = needs & GS_REDUCE_MAP, finish = needs & GS_REDUCE_FINISH;
    const Vec identity = GS(identity, tile);
    if (needs & GS_REDUCE_DOWN_COLUMNS) {
        Vec *const totals = GS(scratch, tile, 0);
        for (int64_t i = 0; i < columns; i += LANES)
            totals[i / LANES] = identity;
        for (int64_t row = 0; row < rows; row++) {
            const Row from = GS(row, tile, 0, row);
            Vec *total = totals;
            for (int64_t i = 0; i < columns; i += LANES, total++)
                *total = GS(combine, tile, *total, GS(fetch, tile, map, from, i, columns - i));
        }
        for (int64_t i = 0; i < columns; i += LANES)
            GS(store, GS(row, tile, 1, 0), i, columns - i,
               finish ? GS(finish, tile, totals[i / LANES]) : totals[i / LANES]);
        return 0;
    }
    for (int64_t row = 0; row < rows; row++) {
        const Row from = GS(row, tile, 0, row);
        Vec a = identity, b = identity, c = identity, d = identity;
        int64_t i = 0;
        for (; i + 4 * LANES <= columns; i += 4 * LANES) {
            a = GS(combine, tile, a, GS(fetch, tile, map, from, i, LANES));
            b = GS(combine, tile, b, GS(fetch, tile, map, from, i + LANES, LANES));
            c = GS(combine, tile, c, GS(fetch, tile, map, from, i + 2 * LANES, LANES));
            d = GS(combine, tile, d, GS(fetch, tile, map, from, i + 3 * LANES, LANES));
        }
        for (; i < columns; i += LANES)
            a = GS(combine, tile, a, GS(pad, GS(fetch, tile, map, from, i, columns - i), columns - i, identity));
        Vec total = GS(combine, tile, GS(combine, tile, a, b), GS(combine, tile, c, d));
        GS_EACH_DISTANCE total = GS(combine, tile, total, GS(exchange, total, distance));
        GS(store_one, GS(row, tile, 1, row), finish ? GS(finish, tile, total) : total);
    }
    return 0;
}
