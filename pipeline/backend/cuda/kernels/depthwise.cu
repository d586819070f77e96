// A convolution in which each channel has one filter of its own, with its bias, activation and residual.

struct DepthwiseArguments {
  WindowArguments window;
  Map second;              // second.data may be null
  const Element* weights;  // [row][column][channel], with the padding channels
  const Element* bias;
  int dilationY, dilationX, activation;
};

extern "C" __global__ void depthwise(DepthwiseArguments a) {
  const WindowArguments& v = a.window;
  Work w(v.output);
  if (!w.exists) return;
  const int padded = (v.output.channels + GRANULE - 1) / GRANULE * GRANULE;
  const int top = w.pixel / v.output.width * v.strideY - v.padY, left = w.pixel % v.output.width * v.strideX - v.padX;
  Granule result = load(a.bias + w.channel);
  float sum[GRANULE];
#pragma unroll
  for (int i = 0; i < GRANULE; i++) sum[i] = widen(result.channel[i]);
  for (int row = 0; row < v.kernelY; row++) {
    for (int column = 0; column < v.kernelX; column++) {
      const int y = top + row * a.dilationY, x = left + column * a.dilationX;
      if (y < 0 || y >= v.input.height || x < 0 || x >= v.input.width) continue;
      Granule value = load(v.input.at(y * v.input.width + x) + w.channel);
      Granule weight = load(a.weights + (row * v.kernelX + column) * padded + w.channel);
#pragma unroll
      for (int i = 0; i < GRANULE; i++) sum[i] += widen(value.channel[i]) * widen(weight.channel[i]);
    }
  }
  Granule second = a.second.data ? load(a.second.at(w.pixel) + w.channel) : Granule{};
#pragma unroll
  for (int i = 0; i < GRANULE; i++) result.channel[i] = narrow(activate(sum[i], a.activation, 0) + widen(second.channel[i]));
  store(v.output.at(w.pixel) + w.channel, result);
}
