package pipeline

// Detector finds objects in pictures with one model.
type Detector struct{}
