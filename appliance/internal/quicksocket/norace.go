//go:build !race

package quicksocket

const raceDetector = false
