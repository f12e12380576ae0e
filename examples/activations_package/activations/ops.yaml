- name: squared_relu(Tensor x) -> Tensor
  doc: The square of the positive part.
  forward: relu(x) ** 2

- name: star_relu(Tensor x, Tensor scale, Tensor bias) -> Tensor
  doc: A squared relu with a learned scale and bias.
  forward: scale * squared_relu(x) + bias
