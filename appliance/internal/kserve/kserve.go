// Package kserve answers the KServe v2 protocol, as Triton speaks it, over HTTP and gRPC.
package kserve

import (
	"cmp"
	"context"
	"log/slog"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/appliance/internal/version"
	"gantry/internal/tritonpb"
	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// Options are the settings of one protocol's server. The zero value has the defaults.
type Options struct {
	// MaxRequestBytes limits a request as it is sent. The default is 64 MiB.
	MaxRequestBytes int64
	// MaxRequests limits the inference requests in flight. The default is 128.
	MaxRequests int
	// MaxTotalBytes limits the memory that those requests hold together. The default is 512 MiB.
	MaxTotalBytes int64
	// Metrics, unless nil, gets the count of requests that were refused for those last two limits.
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// service is what the two protocols share.
type service struct {
	repo    *repository.Repository
	limiter *limiter
	turns   turns
	log     *slog.Logger
}

func newService(repo *repository.Repository, options Options, protocol string) *service {
	return &service{repo: repo, limiter: newLimiter(options, protocol), log: cmp.Or(options.Log, slog.Default())}
}

// model looks a model up by the protocol's version string, in which "" is the latest.
func (s *service) model(name, versionText string) (*repository.Model, error) {
	if versionText == "" {
		return s.repo.Model(name, 0)
	}
	number, err := strconv.ParseUint(versionText, 10, 63)
	if err != nil || number == 0 {
		return nil, invalid("model version %q must be a number from 1, or be left out for the latest", versionText)
	}
	return s.repo.Model(name, int64(number))
}

func versionOf(model *repository.Model) string { return strconv.FormatInt(model.Version(), 10) }

func configOf(model *repository.Model) *configpb.ModelConfig {
	return model.Config().(*configpb.ModelConfig)
}

func (s *service) ServerLive(context.Context, *tritonpb.ServerLiveRequest) (*tritonpb.ServerLiveResponse, error) {
	return &tritonpb.ServerLiveResponse{Live: true}, nil
}

func (s *service) ServerReady(context.Context, *tritonpb.ServerReadyRequest) (*tritonpb.ServerReadyResponse, error) {
	return &tritonpb.ServerReadyResponse{Ready: s.repo.Err() == nil}, nil
}

func (s *service) ServerMetadata(context.Context, *tritonpb.ServerMetadataRequest) (*tritonpb.ServerMetadataResponse, error) {
	return &tritonpb.ServerMetadataResponse{
		Name: "gantry", Version: version.Version,
		Extensions: []string{"model_configuration", "binary_tensor_data", "parameters"},
	}, nil
}

// ModelReady answers no, and not with an error, for an unknown model: tritonclient would raise the error.
func (s *service) ModelReady(_ context.Context, request *tritonpb.ModelReadyRequest) (*tritonpb.ModelReadyResponse, error) {
	_, err := s.model(request.GetName(), request.GetVersion())
	if err != nil && classify(err) == classInvalid {
		return nil, err
	}
	return &tritonpb.ModelReadyResponse{Ready: err == nil}, nil
}

func (s *service) ModelMetadata(_ context.Context, request *tritonpb.ModelMetadataRequest) (*tritonpb.ModelMetadataResponse, error) {
	model, err := s.model(request.GetName(), request.GetVersion())
	if err != nil {
		return nil, err
	}
	config, description := configOf(model), model.Description()
	response := &tritonpb.ModelMetadataResponse{
		Name: model.Name(), Platform: cmp.Or(config.GetPlatform(), config.GetBackend()),
		Inputs: tensorMetadata(description.Inputs), Outputs: tensorMetadata(description.Outputs),
	}
	for _, other := range s.repo.Models() {
		if other == model || request.GetVersion() == "" && other.Name() == model.Name() {
			response.Versions = append(response.Versions, versionOf(other))
		}
	}
	return response, nil
}

func tensorMetadata(infos []infer.TensorInfo) []*tritonpb.ModelMetadataResponse_TensorMetadata {
	list := make([]*tritonpb.ModelMetadataResponse_TensorMetadata, len(infos))
	for i, info := range infos {
		list[i] = &tritonpb.ModelMetadataResponse_TensorMetadata{Name: info.Name, Datatype: info.Type.String(), Shape: info.Shape}
	}
	return list
}

func (s *service) ModelConfig(_ context.Context, request *tritonpb.ModelConfigRequest) (*tritonpb.ModelConfigResponse, error) {
	model, err := s.model(request.GetName(), request.GetVersion())
	if err != nil {
		return nil, err
	}
	return &tritonpb.ModelConfigResponse{Config: configOf(model)}, nil
}
