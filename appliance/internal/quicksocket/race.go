//go:build race

package quicksocket

// The detector learns from the usual calls that a read comes after its write, and without them would see races that are none.
const raceDetector = true
