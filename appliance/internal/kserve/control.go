package kserve

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"gantry/internal/tritonpb"
	"gantry/pipeline/infer/repository"
)

// filePrefix starts the name of a load parameter that holds a file of the model.
const filePrefix = "file:"

func checkRepositoryName(name string) error {
	if name != "" {
		return unsupported("'repository_name' specification is not supported; leave it empty")
	}
	return nil
}

func (s *service) RepositoryIndex(_ context.Context, request *tritonpb.RepositoryIndexRequest) (*tritonpb.RepositoryIndexResponse, error) {
	if err := checkRepositoryName(request.GetRepositoryName()); err != nil {
		return nil, err
	}
	entries, err := s.repo.Index(request.GetReady())
	if err != nil {
		return nil, err
	}
	response := &tritonpb.RepositoryIndexResponse{}
	for _, entry := range entries {
		row := &tritonpb.RepositoryIndexResponse_ModelIndex{
			Name: validText(entry.Name), State: entry.State, Reason: message(errors.New(entry.Reason)),
		}
		if entry.Version > 0 {
			row.Version = strconv.FormatInt(entry.Version, 10)
		}
		response.Models = append(response.Models, row)
	}
	return response, nil
}

func (s *service) RepositoryModelLoad(ctx context.Context, request *tritonpb.RepositoryModelLoadRequest) (*tritonpb.RepositoryModelLoadResponse, error) {
	if err := checkRepositoryName(request.GetRepositoryName()); err != nil {
		return nil, err
	}
	if s.draining() {
		return nil, errDraining
	}
	override, err := overrideOf(request.GetParameters())
	if err != nil {
		return nil, err
	}
	if err := s.repo.Load(ctx, request.GetModelName(), override); err != nil {
		return nil, err
	}
	return &tritonpb.RepositoryModelLoadResponse{}, nil
}

func overrideOf(given map[string]*tritonpb.ModelRepositoryParameter) (repository.Override, error) {
	var override repository.Override
	for name, parameter := range given {
		_, isText := parameter.GetParameterChoice().(*tritonpb.ModelRepositoryParameter_StringParam)
		_, isBytes := parameter.GetParameterChoice().(*tritonpb.ModelRepositoryParameter_BytesParam)
		switch path, isFile := strings.CutPrefix(name, filePrefix); {
		case name == "config" && isText:
			override.Config = parameter.GetStringParam()
		case isFile && isBytes:
			if override.Files == nil {
				override.Files = map[string][]byte{}
			}
			override.Files[path] = parameter.GetBytesParam()
		default:
			return override, invalid("load parameter '%s' is unknown or of the wrong type; a load takes 'config' as a string of JSON, and '%sPATH' as bytes",
				name, filePrefix)
		}
	}
	return override, nil
}

func (s *service) RepositoryModelUnload(_ context.Context, request *tritonpb.RepositoryModelUnloadRequest) (*tritonpb.RepositoryModelUnloadResponse, error) {
	if err := checkRepositoryName(request.GetRepositoryName()); err != nil {
		return nil, err
	}
	dependents := request.GetParameters()["unload_dependents"]
	if _, isBool := dependents.GetParameterChoice().(*tritonpb.ModelRepositoryParameter_BoolParam); dependents != nil && !isBool {
		return nil, invalid("parameter 'unload_dependents' must be true or false")
	}
	if err := s.repo.Unload(request.GetModelName(), dependents.GetBoolParam()); err != nil {
		return nil, err
	}
	return &tritonpb.RepositoryModelUnloadResponse{}, nil
}
