// Converts, turns, scales and pads each picture into its slot of the batch, as the CPU's letterbox step does.

struct Plane {
  const unsigned char* data;
  int pitch, step, width, height;
  // The sample under input pixel (x, y) is at column across . (x, y, 1) and row down . (x, y, 1).
  float across[3], down[3];
};

// Slot describes one picture of a batch.
struct Slot {
  Plane planes[3];
  float toRGB[3][4];
  int left, top, width, height;
  float confidence, iou;
  int agnostic, everyClass;
};

struct LetterboxArguments {
  Map output;
  const Slot* slots;
};

__device__ inline float sample(const Plane& p, float x, float y) {
  float column = fminf(fmaxf(p.across[0] * x + p.across[1] * y + p.across[2], 0.f), p.width - 1);
  float row = fminf(fmaxf(p.down[0] * x + p.down[1] * y + p.down[2], 0.f), p.height - 1);
  int left = int(column), top = int(row);
  const unsigned char* upper = p.data + size_t(top) * p.pitch + size_t(left) * p.step;
  const unsigned char* lower = upper + (top + 1 < p.height ? p.pitch : 0);
  int next = left + 1 < p.width ? p.step : 0;
  float rightShare = column - left;
  float above = __ldg(upper) + rightShare * (__ldg(upper + next) - __ldg(upper));
  float below = __ldg(lower) + rightShare * (__ldg(lower + next) - __ldg(lower));
  return above + (row - top) * (below - above);
}

extern "C" __global__ void letterbox(LetterboxArguments a) {
  __shared__ Slot slot;
  if (threadIdx.x < sizeof(Slot) / sizeof(int))
    reinterpret_cast<int*>(&slot)[threadIdx.x] = reinterpret_cast<const int*>(a.slots + blockIdx.y)[threadIdx.x];
  __syncthreads();

  int pixel = threadNumber();
  if (pixel >= a.output.pixels()) return;
  int x = pixel % a.output.width - slot.left, y = pixel / a.output.width - slot.top;
  float rgb[3] = {PAD_VALUE, PAD_VALUE, PAD_VALUE};
  if (x >= 0 && x < slot.width && y >= 0 && y < slot.height) {
    float p0 = sample(slot.planes[0], x, y), p1 = sample(slot.planes[1], x, y), p2 = sample(slot.planes[2], x, y);
#pragma unroll
    for (int c = 0; c < 3; c++) {
      const float* m = slot.toRGB[c];
      rgb[c] = fminf(fmaxf(m[0] * p0 + m[1] * p1 + m[2] * p2 + m[3], 0.f), 255.f);
    }
  }
  Granule result{};
#pragma unroll
  for (int c = 0; c < 3; c++) result.channel[c] = narrow(rgb[c] * (1.f / 255));
  if (a.output.pitch == GRANULE) {
    store(a.output.at(pixel), result);
  } else {  // half a granule, for the stem kernel
    *reinterpret_cast<uint2*>(a.output.at(pixel)) = {result.bits.x, result.bits.y};
  }
}
