package kserve

import (
	"context"
	"fmt"

	"gantry/appliance/internal/shm"
	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
)

// The parameters of a tensor that is in shared memory.
const (
	regionParameter       = "shared_memory_region"
	regionSizeParameter   = "shared_memory_byte_size"
	regionOffsetParameter = "shared_memory_offset"
)

var errNoSharedMemory = unsupported("Client shared memory is disabled; send tensors in the request, or start gantry serve with --allow-client-shm=true")

// span is the shared memory that a tensor's parameters name, or nil. The call holds it until end.
func (c *call) span(values parameters) (*shm.Span, error) {
	if values[regionParameter] == nil {
		if values[regionSizeParameter] != nil || values[regionOffsetParameter] != nil {
			return nil, invalid("%s and %s need the parameter %s", regionSizeParameter, regionOffsetParameter, regionParameter)
		}
		return nil, nil
	}
	if !c.service.options.SharedMemory {
		return nil, errNoSharedMemory
	}
	name, isText := values[regionParameter].(string)
	if !isText || values[regionSizeParameter] == nil {
		return nil, invalid("%s must be a region's name, and come with %s", regionParameter, regionSizeParameter)
	}
	size, err := unsignedParameter(values, regionSizeParameter)
	if err != nil {
		return nil, err
	}
	offset, err := unsignedParameter(values, regionOffsetParameter)
	if err != nil {
		return nil, err
	}
	span, err := c.service.regions.Span(name, offset, size)
	if err == nil {
		c.spans = append(c.spans, span)
	}
	return span, err
}

// fillShared is fill for an input in shared memory. The model gets a copy, which the client cannot change once it is checked.
func (c *call) fillShared(in input) error {
	if want := int64(in.count * in.Type.Size()); in.Type.Size() > 0 && in.shared.Size() != want {
		return invalid("input '%s': %s %v takes %d bytes, but %s is %d", in.Name, in.Type, in.Shape, want, regionSizeParameter, in.shared.Size())
	}
	if err := c.ticket.reserve(in.shared.Size()); err != nil {
		return err
	}
	data, err := in.shared.Read()
	if err != nil {
		return fmt.Errorf("input '%s': %w", in.Name, err)
	}
	return c.fill(in, data)
}

func (s *service) SystemSharedMemoryStatus(_ context.Context, request *tritonpb.SystemSharedMemoryStatusRequest) (*tritonpb.SystemSharedMemoryStatusResponse, error) {
	list, err := s.regions.Status(request.GetName())
	if err != nil {
		return nil, err
	}
	regions := make(map[string]*tritonpb.SystemSharedMemoryStatusResponse_RegionStatus, len(list))
	for _, info := range list {
		name := validText(info.Name)
		regions[name] = &tritonpb.SystemSharedMemoryStatusResponse_RegionStatus{Name: name, Key: validText(info.Key), Offset: info.Offset, ByteSize: info.Size}
	}
	return &tritonpb.SystemSharedMemoryStatusResponse{Regions: regions}, nil
}

func (s *service) SystemSharedMemoryRegister(_ context.Context, request *tritonpb.SystemSharedMemoryRegisterRequest) (*tritonpb.SystemSharedMemoryRegisterResponse, error) {
	if !s.options.SharedMemory {
		return nil, errNoSharedMemory
	}
	if s.draining() {
		return nil, errDraining
	}
	info := shm.Info{Name: request.GetName(), Key: request.GetKey(), Offset: request.GetOffset(), Size: request.GetByteSize()}
	if err := s.regions.Register(info); err != nil {
		return nil, err
	}
	return &tritonpb.SystemSharedMemoryRegisterResponse{}, nil
}

func (s *service) SystemSharedMemoryUnregister(_ context.Context, request *tritonpb.SystemSharedMemoryUnregisterRequest) (*tritonpb.SystemSharedMemoryUnregisterResponse, error) {
	if !s.options.SharedMemory {
		return nil, errNoSharedMemory
	}
	s.regions.Unregister(request.GetName())
	return &tritonpb.SystemSharedMemoryUnregisterResponse{}, nil
}

func (s *service) CudaSharedMemoryStatus(_ context.Context, request *tritonpb.CudaSharedMemoryStatusRequest) (*tritonpb.CudaSharedMemoryStatusResponse, error) {
	if request.GetName() != "" {
		return nil, infer.Errorf(infer.ErrNotFound, "Unable to find cuda shared memory region: '%s'", request.GetName())
	}
	return &tritonpb.CudaSharedMemoryStatusResponse{}, nil
}

func (s *service) CudaSharedMemoryRegister(context.Context, *tritonpb.CudaSharedMemoryRegisterRequest) (*tritonpb.CudaSharedMemoryRegisterResponse, error) {
	return nil, unsupported("CUDA shared memory is not supported; use system shared memory, or send tensors in the request")
}

// CudaSharedMemoryUnregister succeeds, since perf_analyzer calls it even when it uses system memory.
func (s *service) CudaSharedMemoryUnregister(context.Context, *tritonpb.CudaSharedMemoryUnregisterRequest) (*tritonpb.CudaSharedMemoryUnregisterResponse, error) {
	return &tritonpb.CudaSharedMemoryUnregisterResponse{}, nil
}
