# The loops of torchvision's compiled operators. _vision.py checks their arguments, and lays them out for these.

- name: survivors(Tensor x1, Tensor y1, Tensor x2, Tensor y2, float threshold) -> Tensor
  doc: Of boxes in falling order of score, 1 for each that no earlier survivor overlaps by more than the threshold.
  outside: {result: 0}
  let:
    area[i]: (x2[i] - x1[i]) * (y2[i] - y1[i])
    shared[i, j]: max(min(x2[i], x2[j]) - max(x1[i], x1[j]), 0) * max(min(y2[i], y2[j]) - max(y1[i], y1[j]), 0)
  forward[i]: >
    0.0 if sum(j, result[j] if shared[i, j] / (area[i] + area[j] - shared[i, j]) > threshold else 0.0, where=j < i) > 0
    else 1.0

- name: taps(Tensor start, Tensor step, Tensor samples, int bins, int most, int length) -> (Tensor, Tensor)
  doc: Along one axis of each region's bins, the two pixels around each sample, and their shares of the bin's mean.
  sizes: {p: bins, t: 2 * most}
  let:
    place[k, p, t]: start[k] + p * step[k] + (t // 2 + 0.5) * step[k] / max(samples[k], 1)
    inside[k, p, t]: min(place[k, p, t], length - 1) if place[k, p, t] > 0 else 0.0
    past[k, p, t]: inside[k, p, t] - floor(inside[k, p, t])
    pixel[k, p, t]: min(floor(inside[k, p, t]) + t % 2, length - 1)
    share[k, p, t]: >
      (past[k, p, t] if t % 2 == 1 else 1 - past[k, p, t]) / max(samples[k], 1)
      if t // 2 + 0.5 < samples[k] and -1 <= place[k, p, t] <= length else 0.0
  forward: [pixel, share]

- name: pool_taps(Tensor x, Tensor image, Tensor row, Tensor down, Tensor column, Tensor across) -> Tensor
  doc: The mean of each bin of each region, with the channels last.
  forward[k, p, q, c]: >
    sum(s, sum(t, down[k, p, s] * across[k, q, t] * x[image[k], row[k, p, s], column[k, q, t], c]))

- name: sample_planes(Tensor x, Tensor row, Tensor column) -> Tensor
  doc: Reads images between their pixels, with the channels last. They are zero past their edges.
  outside: {x: 0}
  let:
    i[n]: int(floor(row[n]))
    j[n]: int(floor(column[n]))
    down[n]: row[n] - floor(row[n])
    across[n]: column[n] - floor(column[n])
  forward[n, c]: >
    (1 - down[n]) * ((1 - across[n]) * x[i[n], j[n], c] + across[n] * x[i[n], j[n] + 1, c])
    + down[n] * ((1 - across[n]) * x[i[n] + 1, j[n], c] + across[n] * x[i[n] + 1, j[n] + 1, c])
