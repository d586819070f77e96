// Package tritonpb holds the gRPC messages and service of KServe v2, wire-compatible with Triton's.
// The model configuration is apart, in configpb, so that reading a repository does not link gRPC.
package tritonpb

//go:generate go run ./generate configpb/model_config.proto service.proto
