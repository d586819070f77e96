// Package payloadpb holds the part of Sparkplug B's payload that Gantry writes and reads.
package payloadpb

//go:generate go run gantry/internal/tritonpb/generate sparkplug_payload.proto
