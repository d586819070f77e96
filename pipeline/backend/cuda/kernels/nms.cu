// Chooses each picture's boxes as steps.Suppression lays down. Only boxes that pass the threshold are ever decoded.

// A Key sorts by falling score and then rising anchor, when the largest comes first.
typedef unsigned long long Key;
__device__ inline Key keyOf(float score, int anchor) { return Key(__float_as_uint(score)) << 32 | ~unsigned(anchor); }
__device__ inline float scoreOf(Key key) { return __uint_as_float(key >> 32); }
__device__ inline int anchorOf(Key key) { return ~unsigned(key); }

__device__ inline float probabilityOf(float logit) { return 1.f / (1.f + expf(-logit)); }

struct Found {
  int count;
  int overflowed;  // a score was not a number
  struct {
    float box[4], score;
    int classID;
  } kept[MAX_BOXES];
};

struct ChooseArguments {
  Head head;
  const Slot* slots;
  int* tallies;   // [batch][2]: keys offered, and whether a score was not a number; zero at the start
  Key* keys;      // [batch][anchors], in no order
  int* classIDs;  // [batch][anchors], by anchor
  float4* boxes;  // [batch][MAX_CANDIDATES], by rank
  Found* found;   // [batch]
};

extern "C" __global__ void score(ChooseArguments a) {
  int anchor = threadNumber();
  if (anchor >= a.head.anchors) return;
  Level level = a.head.levelOf(anchor);
  const Element* logits = level.classes.at(anchor - level.firstAnchor);
  float best = MINUS_INFINITY;
  int bestClass = 0;
  bool numbers = true;
#pragma unroll 5
  for (int first = 0; first < level.classes.channels; first += GRANULE) {
    Granule g = load(logits + first);
#pragma unroll
    for (int i = 0; i < GRANULE; i++) {
      float logit = widen(g.channel[i]);
      numbers &= logit == logit;
      if (logit > best && first + i < level.classes.channels) best = logit, bestClass = first + i;
    }
  }
  if (!numbers) a.tallies[2 * blockIdx.y + 1] = 1;
  float probability = probabilityOf(best);
  if (probability > a.slots[blockIdx.y].confidence) {
    size_t picture = size_t(blockIdx.y) * a.head.anchors;
    a.keys[picture + atomicAdd(a.tallies + 2 * blockIdx.y, 1)] = keyOf(probability, anchor);
    a.classIDs[picture + anchor] = bestClass;
  }
}

// lowestAdmitted finds, bit by bit, the key with MAX_CANDIDATES keys at or above it. Keys are distinct.
__device__ Key lowestAdmitted(const Key* keys, int count) {
  Key lowest = 0;
  for (int bit = 62; bit >= 0; bit--) {
    Key trial = lowest | Key(1) << bit;
    int above = 0;
    for (int first = 0; first < count; first += blockDim.x)
      above += __syncthreads_count(first + threadIdx.x < count && keys[first + threadIdx.x] >= trial);
    if (above >= MAX_CANDIDATES) lowest = trial;
  }
  return lowest;
}

// sortFalling is a bitonic sort, so the keys are padded to a power of two.
__device__ void sortFalling(Key* keys, int count) {
  int size = 1;
  while (size < count) size *= 2;
  for (int i = count + threadIdx.x; i < size; i += blockDim.x) keys[i] = 0;
  __syncthreads();
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      for (int i = threadIdx.x; i < size; i += blockDim.x) {
        int j = i ^ gap;
        if (j > i && (keys[i] < keys[j]) == ((i & run) == 0)) {
          Key swapped = keys[i];
          keys[i] = keys[j];
          keys[j] = swapped;
        }
      }
      __syncthreads();
    }
  }
}

__device__ inline bool overlaps(float4 p, float4 q, float iou) {
  float shared = fmaxf(fminf(p.z, q.z) - fmaxf(p.x, q.x), 0.f) * fmaxf(fminf(p.w, q.w) - fmaxf(p.y, q.y), 0.f);
  return iou < 1 && shared > iou * ((p.z - p.x) * (p.w - p.y) + (q.z - q.x) * (q.w - q.y) - shared);
}

// nextClass returns the class that ranks after this one among an anchor's logits, or -1.
__device__ int nextClass(const Element* logits, int classes, int last) {
  const float ceiling = widen(logits[last]);
  float best = MINUS_INFINITY;
  int next = -1;
  for (int c = 0; c < classes; c++) {
    float logit = widen(logits[c]);
    if (logit > best && (logit < ceiling || (logit == ceiling && c > last))) best = logit, next = c;
  }
  return next;
}

// keepEveryClass keeps the best pairs of anchor and class, and returns how many. They all lie in the MAX_BOXES best anchors.
// A thread has one of those, and in each round offers its best class that has not been kept.
__device__ int keepEveryClass(const ChooseArguments& a, const Key* ranked, int count, const int* classIDs, const float4* boxes) {
  static_assert(MAX_BOXES <= SUPPRESS_THREADS);
  __shared__ Key highest;
  Key offer = threadIdx.x < min(count, MAX_BOXES) ? ranked[threadIdx.x] : 0;
  const int anchor = anchorOf(offer);
  int classID = offer ? classIDs[anchor] : 0, kept = 0;
  for (; kept < MAX_BOXES; kept++) {
    if (threadIdx.x == 0) highest = 0;
    if (!__syncthreads_or(offer != 0)) break;
    if (offer) atomicMax(&highest, offer);
    __syncthreads();
    if (offer == highest) {
      const float4 box = boxes[threadIdx.x];
      a.found[blockIdx.y].kept[kept] = {{box.x, box.y, box.z, box.w}, scoreOf(offer), classID};
      const Level level = a.head.levelOf(anchor);
      const Element* logits = level.classes.at(anchor - level.firstAnchor);
      classID = nextClass(logits, level.classes.channels, classID);
      const float probability = classID < 0 ? 0 : probabilityOf(widen(logits[classID]));
      offer = probability > a.slots[blockIdx.y].confidence ? keyOf(probability, anchor) : 0;
    }
    __syncthreads();
  }
  return kept;
}

// One block takes one picture.
extern "C" __global__ void __launch_bounds__(SUPPRESS_THREADS) suppress(ChooseArguments a) {
  __shared__ Key ranked[MAX_CANDIDATES];
  __shared__ bool dropped[MAX_CANDIDATES];
  __shared__ int count;
  const Slot& slot = a.slots[blockIdx.y];
  const Key* keys = a.keys + size_t(blockIdx.y) * a.head.anchors;
  const int* classIDs = a.classIDs + size_t(blockIdx.y) * a.head.anchors;
  float4* boxes = a.boxes + blockIdx.y * MAX_CANDIDATES;
  Found& found = a.found[blockIdx.y];

  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const int offered = a.tallies[2 * blockIdx.y];
  const Key lowest = offered > MAX_CANDIDATES ? lowestAdmitted(keys, offered) : 0;
  for (int i = threadIdx.x; i < offered; i += blockDim.x)
    if (keys[i] >= lowest) ranked[atomicAdd(&count, 1)] = keys[i];
  __syncthreads();
  sortFalling(ranked, count);

  for (int i = threadIdx.x; i < 4 * count; i += blockDim.x) reinterpret_cast<float*>(boxes)[i] = a.head.edge(anchorOf(ranked[i / 4]), i % 4);
  for (int i = threadIdx.x; i < count; i += blockDim.x) dropped[i] = false;
  __syncthreads();

  int kept = slot.everyClass ? keepEveryClass(a, ranked, count, classIDs, boxes) : 0;
  for (int best = 0; !slot.everyClass && best < count && kept < MAX_BOXES; best++) {
    if (dropped[best]) continue;  // the same for every thread
    const float4 box = boxes[best];
    const int classID = classIDs[anchorOf(ranked[best])];
    if (threadIdx.x == 0) found.kept[kept] = {{box.x, box.y, box.z, box.w}, scoreOf(ranked[best]), classID};
    kept++;
    for (int i = best + 1 + threadIdx.x; i < count; i += blockDim.x)
      if (!dropped[i] && (slot.agnostic || classIDs[anchorOf(ranked[i])] == classID) && overlaps(box, boxes[i], slot.iou)) dropped[i] = true;
    __syncthreads();
  }
  if (threadIdx.x == 0) found.count = kept, found.overflowed = a.tallies[2 * blockIdx.y + 1];
}
