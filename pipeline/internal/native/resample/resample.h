#include <stdint.h>

void gantry_resample_row(float *out, int count, const unsigned char *upper, const unsigned char *lower, float down,
                         const int32_t *first, const int32_t *second, const float *across, float *scratch, int span);
void gantry_resample_mix(float *a, float *b, float *c, int count, const float *matrix);
