// Turns a YOLOv8 head's feature maps into boxes and scores. See graph.Head.

constexpr int USUAL_BINS = 16;

// mean is that of the bin numbers, weighted by the softmax of the logits.
__device__ __forceinline__ float mean(const Element* logits, int bins) {
  float largest = MINUS_INFINITY, total = 0, moment = 0;
#pragma unroll USUAL_BINS
  for (int i = 0; i < bins; i++) largest = fmaxf(largest, widen(logits[i]));
#pragma unroll USUAL_BINS
  for (int i = 0; i < bins; i++) {
    float weight = __expf(widen(logits[i]) - largest);
    total += weight;
    moment += weight * i;
  }
  return moment / total;
}

// usualMean is mean with whole granules loaded at once.
__device__ inline float usualMean(const Element* logits) {
  Element loaded[USUAL_BINS];
#pragma unroll
  for (int first = 0; first < USUAL_BINS; first += GRANULE) {
    Granule g = load(logits + first);
#pragma unroll
    for (int i = 0; i < GRANULE; i++) loaded[first + i] = g.channel[i];
  }
  return mean(loaded, USUAL_BINS);
}

struct Level {
  Map box, classes;
  int firstAnchor, stride;
};

struct Head {
  Level levels[MAX_LEVELS];  // unused ones have a firstAnchor past the end
  int bins, anchors;

  __device__ Level levelOf(int anchor) const {
    Level level = levels[0];
#pragma unroll
    for (int i = 1; i < MAX_LEVELS; i++)
      if (anchor >= levels[i].firstAnchor) level = levels[i];
    return level;
  }

  // edge is the anchor's x1, y1, x2 or y2, for side 0 to 3. The network gives distances in cells.
  __device__ float edge(int anchor, int side) const {
    Level level = levelOf(anchor);
    int cell = anchor - level.firstAnchor;
    const Element* logits = level.box.at(cell) + side * bins;
    float distance = bins == USUAL_BINS ? usualMean(logits) : bins == 1 ? widen(*logits) : mean(logits, bins);
    float centre = (side % 2 ? cell / level.box.width : cell % level.box.width) + .5f;
    return (side < 2 ? centre - distance : centre + distance) * level.stride;
  }
};

struct PredictArguments {
  Head head;
  float* predictions;  // [batch][4 + classes][anchors]
};

// predict writes the network's whole output, for a client that calls it without the ensemble.
extern "C" __global__ void predict(PredictArguments a) {
  int anchor = threadNumber();
  size_t anchors = a.head.anchors;
  if (anchor >= anchors) return;
  Level level = a.head.levelOf(anchor);
  float* column = a.predictions + blockIdx.y * (4 + level.classes.channels) * anchors + anchor;
  for (int axis = 0; axis < 2; axis++) {
    float low = a.head.edge(anchor, axis), high = a.head.edge(anchor, axis + 2);
    column[axis * anchors] = (low + high) / 2;
    column[(axis + 2) * anchors] = high - low;
  }
  const Element* logits = level.classes.at(anchor - level.firstAnchor);
  for (int first = 0; first < level.classes.channels; first += GRANULE) {
    Granule g = load(logits + first);
#pragma unroll
    for (int i = 0; i < GRANULE; i++)
      if (first + i < level.classes.channels) column[(4 + first + i) * anchors] = sigmoid(widen(g.channel[i]));
  }
}
