// Every kernel takes one struct by value, which has a twin in kernel_arguments.go.
// blockIdx.y is the picture in the batch. Constants in capitals without a definition here come from kernels.go.
// NVRTC has no headers, so FP16 goes through PTX. Arithmetic is always FP32.

#if HALF
typedef unsigned short Element;
__device__ inline float widen(Element e) {
  float f;
  asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(e));
  return f;
}
__device__ inline Element narrow(float f) {
  Element e;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(e) : "f"(f));
  return e;
}
#else
typedef float Element;
__device__ inline float widen(Element e) { return e; }
__device__ inline Element narrow(float f) { return f; }
#endif

constexpr int GRANULE = 16 / sizeof(Element);
#define MINUS_INFINITY __int_as_float(0xff800000)

// Granule is the channels that one thread moves at once.
union Granule {
  uint4 bits;
  Element channel[GRANULE];
};

__device__ inline Granule load(const Element* from) { return {*reinterpret_cast<const uint4*>(from)}; }
__device__ inline void store(Element* to, Granule g) { *reinterpret_cast<uint4*>(to) = g.bits; }

// Map is a batch of channels-last feature maps, which may be some of the channels of wider ones.
struct Map {
  Element* data;
  int pitch, height, width, channels;

  __device__ int pixels() const { return height * width; }
  __device__ Element* at(int pixel) const { return data + (size_t(blockIdx.y) * pixels() + pixel) * pitch; }
};

__device__ inline int threadNumber() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline float sigmoid(float x) { return __fdividef(1.f, 1.f + __expf(-x)); }
