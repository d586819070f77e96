// Self-attention among the cells of a map. See graph.Attention.
//
// A thread makes ATTENTION_VALUES channels of one head for one cell. It passes once over all cells with a running softmax
// in FP32, so the products of queries and keys are never stored: their number takes no memory, and they cannot overflow FP16.
// The threads of a warp are neighbouring cells, and so read the same keys and values.

struct AttentionArguments {
  Map input, output;
  int heads, keys, values;
  float scale;
};

// widenAll reads count channels, and fills up with zeros. WHOLE says that they are aligned, and that count is SIZE.
template <bool WHOLE, int SIZE>
__device__ __forceinline__ void widenAll(float (&to)[SIZE], const Element* from, int count) {
  if (WHOLE) {
#pragma unroll
    for (int first = 0; first < SIZE; first += GRANULE) {
      Granule g = load(from + first);
#pragma unroll
      for (int i = 0; i < GRANULE; i++) to[first + i] = widen(g.channel[i]);
    }
  } else {
#pragma unroll
    for (int i = 0; i < SIZE; i++) to[i] = i < count ? widen(from[i]) : 0.f;
  }
}

template <bool WHOLE, int KEYS>
__device__ __forceinline__ void attendAs(const AttentionArguments& a) {
  const int cells = a.input.pixels(), parts = (a.values + ATTENTION_VALUES - 1) / ATTENTION_VALUES;
  const int cell = threadNumber() % cells, head = threadNumber() / cells / parts;
  if (head >= a.heads) return;
  const int first = threadNumber() / cells % parts * ATTENTION_VALUES, count = min(ATTENTION_VALUES, a.values - first);
  const int start = head * (2 * a.keys + a.values);

  float query[KEYS], sum[ATTENTION_VALUES] = {}, largest = MINUS_INFINITY, total = 0;
  widenAll<WHOLE>(query, a.input.at(cell) + start, a.keys);
  const Element* other = a.input.at(0) + start + a.keys;
  for (int n = 0; n < cells; n++, other += a.input.pitch) {
    float key[KEYS], value[ATTENTION_VALUES], logit = 0;
    widenAll<WHOLE>(key, other, a.keys);
    widenAll<WHOLE>(value, other + a.keys + first, count);
#pragma unroll
    for (int i = 0; i < KEYS; i++) logit += query[i] * key[i];
    logit *= a.scale;
    const float raised = fmaxf(largest, logit), fade = __expf(largest - raised), share = __expf(logit - raised);
    largest = raised;
    total = total * fade + share;
#pragma unroll
    for (int i = 0; i < ATTENTION_VALUES; i++) sum[i] = sum[i] * fade + share * value[i];
  }
  Element* to = a.output.at(cell) + head * a.values + first;
#pragma unroll
  for (int i = 0; i < ATTENTION_VALUES; i++)
    if (i < count) to[i] = narrow(sum[i] / total);
}

// attend is for the sizes of every stock YOLO11, and attendAny for all others.
extern "C" __global__ void __launch_bounds__(ATTENTION_THREADS) attend(AttentionArguments a) { attendAs<true, USUAL_KEYS>(a); }
extern "C" __global__ void __launch_bounds__(ATTENTION_THREADS) attendAny(AttentionArguments a) { attendAs<false, MAX_KEYS>(a); }
