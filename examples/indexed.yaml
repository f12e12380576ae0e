# Ops with named indices. state_space.py and graph_network.py train with them.

- name: selective_scan(Tensor x, Tensor step, Tensor rate, Tensor write, Tensor read) -> Tensor
  doc: A state-space layer like Mamba's. Each channel d has states s, which fade and are written and read at each time t.
  outside: {state: 0}
  let:
    kept[t, d, s]: exp(-step[t, d] * rate[d, s])
    state[t, d, s]: kept[t, d, s] * state[t - 1, d, s] + step[t, d] * x[t, d] * write[t, s]
  forward[t, d]: sum(s, state[t, d, s] * read[t, s])
  domain: {step: [0, 1], rate: [0, 2]}

- name: attend_to_neighbours(Tensor value, Tensor sending, Tensor receiving, Tensor source, Tensor target) -> Tensor
  doc: Graph attention. Edge e runs from node source[e] to node target[e], and each node n averages what arrives.
  let:
    score[e]: leaky_relu(sending[source[e]] + receiving[target[e]], 0.2)
  sizes: {n: value.size(-2)}
  forward[n, d]: sum(e, softmax(e, score[e], where=target[e] == n) * value[source[e], d], where=target[e] == n)
