package kserve

import (
	"cmp"
	"context"
	"strconv"

	"gantry/appliance/internal/version"
	"gantry/internal/tritonpb"
	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// parseVersion reads the protocol's version string. "" is the latest, for which the repository takes 0.
func parseVersion(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	number, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, invalid("model version %q must be a number from 1, or be left out for the latest", text)
	}
	if number == 0 {
		return 0, infer.Errorf(infer.ErrNotFound, "Request for unknown model: there is no version 0; leave the version out for the latest")
	}
	return int64(number), nil
}

// model looks a model up for its metadata. Inference goes through begin.
func (s *service) model(name, versionText string) (*repository.Model, error) {
	number, err := parseVersion(versionText)
	if err != nil {
		return nil, err
	}
	return s.repo.Model(name, number)
}

func versionOf(model *repository.Model) string { return strconv.FormatInt(model.Version(), 10) }

func configOf(model *repository.Model) *configpb.ModelConfig {
	return model.Config().(*configpb.ModelConfig)
}

func (s *service) ServerLive(context.Context, *tritonpb.ServerLiveRequest) (*tritonpb.ServerLiveResponse, error) {
	return &tritonpb.ServerLiveResponse{Live: !s.draining()}, nil
}

func (s *service) ServerReady(context.Context, *tritonpb.ServerReadyRequest) (*tritonpb.ServerReadyResponse, error) {
	return &tritonpb.ServerReadyResponse{Ready: s.readiness() == nil}, nil
}

func (s *service) ServerMetadata(context.Context, *tritonpb.ServerMetadataRequest) (*tritonpb.ServerMetadataResponse, error) {
	extensions := []string{
		"classification", "sequence", "model_repository", "model_repository(unload_dependents)", "schedule_policy",
		"model_configuration", "binary_tensor_data", "parameters", "statistics", "generate",
	}
	if s.options.SharedMemory {
		extensions = append(extensions, "system_shared_memory")
	}
	return &tritonpb.ServerMetadataResponse{Name: cmp.Or(s.options.Name, "gantry"), Version: version.Version, Extensions: extensions}, nil
}

// ModelReady answers no, and not with an error, for an unknown model: tritonclient would raise the error.
func (s *service) ModelReady(_ context.Context, request *tritonpb.ModelReadyRequest) (*tritonpb.ModelReadyResponse, error) {
	_, err := s.model(request.GetName(), request.GetVersion())
	if err != nil && classify(err) == classInvalid {
		return nil, err
	}
	return &tritonpb.ModelReadyResponse{Ready: err == nil && !s.draining()}, nil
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
		if other.Name() == model.Name() && (request.GetVersion() == "" || other.Version() == model.Version()) {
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
