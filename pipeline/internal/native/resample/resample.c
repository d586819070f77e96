#include "resample.h"

#ifdef __x86_64__
#define WIDE __attribute__((target_clones("avx2", "default")))
#else
#define WIDE
#endif

static inline float blend(float from, float to, float share) { return from + (to - from) * share; }

WIDE void gantry_resample_row(float *restrict out, int count, const unsigned char *restrict upper, const unsigned char *restrict lower,
                              float down, const int32_t *restrict first, const int32_t *restrict second,
                              const float *restrict across, float *restrict scratch, int span) {
  if (!scratch) {
    for (int x = 0; x < count; x++)
      out[x] = blend(blend(upper[first[x]], lower[first[x]], down), blend(upper[second[x]], lower[second[x]], down), across[x]);
    return;
  }
  for (int i = 0; i < span; i++) scratch[i] = blend(upper[i], lower[i], down);
  for (int x = 0; x < count; x++) out[x] = blend(scratch[first[x]], scratch[second[x]], across[x]);
}

static inline float channel(const float *row, float a, float b, float c) {
  float value = row[0] * a + row[1] * b + row[2] * c + row[3];
  value = value > 0 ? value : 0;
  return value < 1 ? value : 1;
}

WIDE void gantry_resample_mix(float *restrict a, float *restrict b, float *restrict c, int count, const float *restrict matrix) {
  for (int x = 0; x < count; x++) {
    float first = a[x], second = b[x], third = c[x];
    a[x] = channel(matrix, first, second, third);
    b[x] = channel(matrix + 4, first, second, third);
    c[x] = channel(matrix + 8, first, second, third);
  }
}
