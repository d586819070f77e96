// The layers between convolutions, and the ways in and out for plain FP32 tensors.

// Work is one thread's granule of the output.
struct Work {
  int pixel, channel;
  bool exists;

  __device__ explicit Work(const Map& output) {
    int granules = (output.channels + GRANULE - 1) / GRANULE;
    pixel = threadNumber() / granules;
    channel = threadNumber() % granules * GRANULE;
    exists = pixel < output.pixels();
  }
};

struct PointwiseArguments {
  Map input, second, output;  // second.data may be null
  const Element* bias;        // may be null
  int activation, multiply;
  float slope;
};

__device__ inline float activate(float x, int activation, float slope) {
  switch (activation) {
    case SILU: return x * sigmoid(x);
    case RELU: return x > 0 ? x : x * slope;
    case SIGMOID: return sigmoid(x);
  }
  return x;
}

extern "C" __global__ void pointwise(PointwiseArguments a) {
  Work w(a.output);
  if (!w.exists) return;
  Granule value = load(a.input.at(w.pixel) + w.channel);
  Granule bias = a.bias ? load(a.bias + w.channel) : Granule{};
  Granule second = a.second.data ? load(a.second.at(w.pixel) + w.channel) : Granule{};
#pragma unroll
  for (int i = 0; i < GRANULE; i++) {
    float x = activate(widen(value.channel[i]) + widen(bias.channel[i]), a.activation, a.slope);
    value.channel[i] = narrow(a.multiply ? x * widen(second.channel[i]) : x + widen(second.channel[i]));
  }
  store(a.output.at(w.pixel) + w.channel, value);
}

struct WindowArguments {
  Map input, output;
  int kernelY, kernelX, strideY, strideX, padY, padX;
};

extern "C" __global__ void maxPool(WindowArguments a) {
  Work w(a.output);
  if (!w.exists) return;
  int top = w.pixel / a.output.width * a.strideY - a.padY, left = w.pixel % a.output.width * a.strideX - a.padX;
  float best[GRANULE];
#pragma unroll
  for (int i = 0; i < GRANULE; i++) best[i] = MINUS_INFINITY;
  for (int y = max(top, 0); y < min(top + a.kernelY, a.input.height); y++) {
    for (int x = max(left, 0); x < min(left + a.kernelX, a.input.width); x++) {
      Granule g = load(a.input.at(y * a.input.width + x) + w.channel);
#pragma unroll
      for (int i = 0; i < GRANULE; i++) best[i] = fmaxf(best[i], widen(g.channel[i]));
    }
  }
  Granule result;
#pragma unroll
  for (int i = 0; i < GRANULE; i++) result.channel[i] = narrow(best[i]);
  store(a.output.at(w.pixel) + w.channel, result);
}

// A thread takes a granule of the input, and writes all its repeats.
extern "C" __global__ void upsample(WindowArguments a) {
  Work w(a.input);
  if (!w.exists) return;
  Granule value = load(a.input.at(w.pixel) + w.channel);
  int top = w.pixel / a.input.width * a.strideY, left = w.pixel % a.input.width * a.strideX;
  for (int y = top; y < top + a.strideY; y++)
    for (int x = left; x < left + a.strideX; x++) store(a.output.at(y * a.output.width + x) + w.channel, value);
}

struct CopyArguments {
  Map input, output;  // neither need be aligned; channels that the input lacks become zero
};

extern "C" __global__ void copyChannels(CopyArguments a) {
  int pixel = threadNumber() / a.output.channels, channel = threadNumber() % a.output.channels;
  if (pixel < a.output.pixels()) a.output.at(pixel)[channel] = channel < a.input.channels ? a.input.at(pixel)[channel] : Element(0);
}

struct PlanesArguments {
  Map features;
  float* planes;  // [batch][channel][pixel]
};

extern "C" __global__ void fromPlanes(PlanesArguments a) {
  int pixel = threadNumber(), pixels = a.features.pixels();
  if (pixel >= pixels) return;
  const float* from = a.planes + size_t(blockIdx.y) * a.features.channels * pixels + pixel;
  for (int c = 0; c < a.features.pitch; c++) a.features.at(pixel)[c] = narrow(c < a.features.channels ? from[size_t(c) * pixels] : 0.f);
}

extern "C" __global__ void toPlanes(PlanesArguments a) {
  int pixel = threadNumber(), pixels = a.features.pixels();
  if (pixel >= pixels) return;
  float* to = a.planes + size_t(blockIdx.y) * a.features.channels * pixels + pixel;
  for (int c = 0; c < a.features.channels; c++) to[size_t(c) * pixels] = widen(a.features.at(pixel)[c]);
}
