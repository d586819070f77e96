// The first convolution: 3x3, stride 2, padding 1, bias and SiLU, on pixels of four channels.
// cuDNN needs eight channels and takes three times as long.

#if HALF && __CUDA_ARCH__ >= 750

struct StemArguments {
  Map input, output;
  const Element* weights;  // [output channel][3][3][GRANULE]
  const Element* bias;
};

// The 16x8 sums gain the product of a 16x8 and an 8x8 matrix, all spread over the warp as PTX lays down.
__device__ inline void multiplyAdd(float (&sums)[4], unsigned upper, unsigned lower, unsigned weights) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper), "r"(lower), "r"(weights));
}

// One special-function instruction where sigmoid needs two, which would bound this kernel.
__device__ inline float quickSiLU(float x) {
  float half = .5f * x, t;
  asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(half));
  return fmaf(half, t, half);
}

// A warp makes a strip of STEM_ROWS rows, 16 pixels wide, 32 channels at a time. The four threads that share a row of
// the matrices each load one whole pixel under the window (the fourth has zero weights), and each store eight channels.
extern "C" __global__ void stem(StemArguments a) {
  const int warp = threadNumber() / 32, row = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  const int strips = (a.output.width + 15) / 16;
  const int top = warp / strips * STEM_ROWS, left = warp % strips * 16;
  if (top >= a.output.height) return;

  auto pixel = [&](int y, int half) {
    int x = 2 * (left + row + 8 * half) - 1 + member;
    bool inside = member < 3 && y >= 0 && y < a.input.height && x >= 0 && x < a.input.width;
    return inside ? __ldg(reinterpret_cast<const uint2*>(a.input.at(y * a.input.width + x))) : uint2{};
  };
  for (int first = 0; first < a.output.channels; first += 32) {
    uint2 weights[4][3];
#pragma unroll
    for (int tile = 0; tile < 4; tile++) {
      int channel = first + row / 2 * 8 + tile * 2 + row % 2;
#pragma unroll
      for (int y = 0; y < 3; y++) {
        bool used = member < 3 && channel < a.output.channels;
        weights[tile][y] = used ? *reinterpret_cast<const uint2*>(a.weights + ((channel * 3 + y) * 3 + member) * GRANULE) : uint2{};
      }
    }
    const int mine = first + member * 8;
    const Granule bias = mine < a.output.channels ? load(a.bias + mine) : Granule{};

    uint2 window[2 * STEM_ROWS + 1][2];
#pragma unroll
    for (int y = 0; y < 2 * STEM_ROWS + 1; y++) window[y][0] = pixel(2 * top - 1 + y, 0), window[y][1] = pixel(2 * top - 1 + y, 1);
#pragma unroll
    for (int down = 0; down < STEM_ROWS; down++) {
      Granule result[2];
#pragma unroll
      for (int tile = 0; tile < 4; tile++) {
        float even = widen(bias.channel[2 * tile]), odd = widen(bias.channel[2 * tile + 1]);
        float sums[4] = {even, odd, even, odd};
#pragma unroll
        for (int y = 0; y < 3; y++) {
          multiplyAdd(sums, window[2 * down + y][0].x, window[2 * down + y][1].x, weights[tile][y].x);
          multiplyAdd(sums, window[2 * down + y][0].y, window[2 * down + y][1].y, weights[tile][y].y);
        }
#pragma unroll
        for (int i = 0; i < 4; i++) result[i / 2].channel[2 * tile + i % 2] = narrow(quickSiLU(sums[i]));
      }
#pragma unroll
      for (int half = 0; half < 2; half++) {
        int y = top + down, x = left + row + 8 * half;
        if (y < a.output.height && x < a.output.width && mine < a.output.channels) store(a.output.at(y * a.output.width + x) + mine, result[half]);
      }
    }
  }
}

#endif
