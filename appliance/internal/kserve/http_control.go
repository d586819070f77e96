package kserve

import (
	"encoding/base64"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"gantry/internal/tritonpb"
)

// readControl has member read or skip each member of the JSON body, which may be empty. Only a large body counts
// against the limits, until done, so that a flood of inferences does not shut an operator out.
func (h *httpServer) readControl(x *httpExchange, member func(r *jsonReader, name string)) (done func(), err error) {
	var text []byte
	done = func() {}
	if x.body.short() && x.r.Header.Get("Content-Encoding") == "" {
		if text, err = io.ReadAll(&x.body); err != nil {
			return done, invalid("the body stopped after %d bytes: %s", len(text), whyStopped(err))
		}
	} else {
		ticket, err := h.admit(x)
		if err != nil {
			return done, err
		}
		done = ticket.release
		reader := h.newReader(x, ticket)
		defer reader.release()
		if err := reader.inflate(x); err != nil {
			return done, err
		}
		buffer, err := reader.rest(0)
		if err != nil {
			return done, err
		}
		text = buffer.Bytes()
		if err := ticket.reserve(jsonCopies * int64(len(text))); err != nil {
			return done, err
		}
	}
	r := jsonReader{text: withoutByteOrderMark(text)}
	if r.peek() != 0 {
		for name := range r.members("the body") {
			member(&r, string(name))
		}
	}
	return done, r.end()
}

func (h *httpServer) index(x *httpExchange) error {
	request := &tritonpb.RepositoryIndexRequest{} // over HTTP, Triton lists every repository whichever is named
	done, err := h.readControl(x, func(r *jsonReader, name string) {
		if name == "ready" {
			request.Ready = r.readBool(name)
		} else {
			r.skip()
		}
	})
	if done(); err != nil {
		return err
	}
	response, err := h.RepositoryIndex(x.r.Context(), request)
	if err != nil {
		return err
	}
	entries := []object{}
	for _, model := range response.GetModels() {
		entry := messageJSON(model.ProtoReflect())
		maps.DeleteFunc(entry, func(_ string, value any) bool { return value == "" })
		entries = append(entries, entry)
	}
	return x.writeJSON(http.StatusOK, entries)
}

// readModelParameters gives those of a load or an unload as gRPC carries them.
func (h *httpServer) readModelParameters(x *httpExchange) (typed map[string]*tritonpb.ModelRepositoryParameter, done func(), err error) {
	var values parameters
	done, err = h.readControl(x, func(r *jsonReader, name string) {
		if name == "parameters" {
			values = r.readParameters()
		} else {
			r.skip()
		}
	})
	if err == nil {
		typed, err = typeParameters(values)
	}
	return typed, done, err
}

func typeParameters(values parameters) (map[string]*tritonpb.ModelRepositoryParameter, error) {
	typed := map[string]*tritonpb.ModelRepositoryParameter{}
	for name, value := range values {
		parameter := &tritonpb.ModelRepositoryParameter{}
		switch value := value.(type) {
		case bool:
			parameter.ParameterChoice = &tritonpb.ModelRepositoryParameter_BoolParam{BoolParam: value}
		case int64:
			parameter.ParameterChoice = &tritonpb.ModelRepositoryParameter_Int64Param{Int64Param: value}
		case string:
			parameter.ParameterChoice = &tritonpb.ModelRepositoryParameter_StringParam{StringParam: value}
			if strings.HasPrefix(name, filePrefix) {
				file, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "= \t\r\n"))
				if err != nil {
					return nil, invalid("parameter '%s' must be the file in standard base64: %w", name, err)
				}
				parameter.ParameterChoice = &tritonpb.ModelRepositoryParameter_BytesParam{BytesParam: file}
			}
		}
		typed[name] = parameter
	}
	return typed, nil
}

func (h *httpServer) load(x *httpExchange) error {
	values, done, err := h.readModelParameters(x)
	defer done()
	if err != nil {
		return err
	}
	return x.writeDone(h.RepositoryModelLoad(x.r.Context(), &tritonpb.RepositoryModelLoadRequest{
		RepositoryName: x.r.PathValue("repository"), ModelName: x.r.PathValue("name"), Parameters: values,
	}))
}

func (h *httpServer) unload(x *httpExchange) error {
	values, done, err := h.readModelParameters(x)
	if done(); err != nil {
		return err
	}
	return x.writeDone(h.RepositoryModelUnload(x.r.Context(), &tritonpb.RepositoryModelUnloadRequest{
		RepositoryName: x.r.PathValue("repository"), ModelName: x.r.PathValue("name"), Parameters: values,
	}))
}

func (h *httpServer) regions(x *httpExchange) error {
	response, err := h.SystemSharedMemoryStatus(x.r.Context(), &tritonpb.SystemSharedMemoryStatusRequest{Name: x.r.PathValue("region")})
	if err != nil {
		return err
	}
	list := []object{}
	for _, name := range slices.Sorted(maps.Keys(response.GetRegions())) {
		list = append(list, messageJSON(response.GetRegions()[name].ProtoReflect()))
	}
	return x.writeJSON(http.StatusOK, list)
}

func (h *httpServer) register(x *httpExchange) error {
	request, sized := &tritonpb.SystemSharedMemoryRegisterRequest{Name: x.r.PathValue("region")}, false
	done, err := h.readControl(x, func(r *jsonReader, name string) {
		switch name {
		case "key":
			request.Key = r.readString(name)
		case "offset":
			request.Offset = uint64(r.readSize(name))
		case "byte_size":
			request.ByteSize, sized = uint64(r.readSize(name)), true
		default:
			r.skip()
		}
	})
	if done(); err != nil {
		return err
	}
	if request.GetName() == "" || request.GetKey() == "" || !sized {
		return invalid(`a region needs a name, 'key' and 'byte_size': post to /v2/systemsharedmemory/region/NAME/register, as in ` +
			`{"key":"/input0","offset":0,"byte_size":64}`)
	}
	return x.writeDone(h.SystemSharedMemoryRegister(x.r.Context(), request))
}

func (h *httpServer) unregister(x *httpExchange) error {
	return x.writeDone(h.SystemSharedMemoryUnregister(x.r.Context(), &tritonpb.SystemSharedMemoryUnregisterRequest{Name: x.r.PathValue("region")}))
}

// cudaRegions has none to list, as none can be registered.
func (h *httpServer) cudaRegions(x *httpExchange) error {
	if _, err := h.CudaSharedMemoryStatus(x.r.Context(), &tritonpb.CudaSharedMemoryStatusRequest{Name: x.r.PathValue("region")}); err != nil {
		return err
	}
	return x.writeJSON(http.StatusOK, []object{})
}

func (h *httpServer) cudaRegister(x *httpExchange) error {
	return x.writeDone(h.CudaSharedMemoryRegister(x.r.Context(), &tritonpb.CudaSharedMemoryRegisterRequest{Name: x.r.PathValue("region")}))
}

func (h *httpServer) cudaUnregister(x *httpExchange) error {
	return x.writeDone(h.CudaSharedMemoryUnregister(x.r.Context(), &tritonpb.CudaSharedMemoryUnregisterRequest{Name: x.r.PathValue("region")}))
}
