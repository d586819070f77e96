package kserve

import "net/http"

// route is one method on one path. openapi.yaml describes each, under its api as the tag.
type route struct {
	method, pattern string
	// api is Triton's name for the group that the route is restricted with.
	api    string
	handle func(*httpServer, *httpExchange) error
}

// routes is the whole HTTP side: nothing is answered that is not listed here.
func routes() []route {
	const get, post = http.MethodGet, http.MethodPost
	type h = httpServer
	table := []route{
		{post, "/v1/detect", apiInference, (*h).detect},
		{get, "/v2", apiMetadata, (*h).serverMetadata},
		{get, "/v2/openapi.json", apiMetadata, (*h).openAPI},
		{get, "/v2/health/live", apiHealth, (*h).live},
		{get, "/v2/health/ready", apiHealth, (*h).ready},
		{get, "/v2/models/stats", apiStatistics, (*h).statistics},
		{get, "/v2/systemsharedmemory/status", apiSharedMemory, (*h).regions},
		{post, "/v2/systemsharedmemory/register", apiSharedMemory, (*h).register},
		{post, "/v2/systemsharedmemory/unregister", apiSharedMemory, (*h).unregister},
		{get, "/v2/systemsharedmemory/region/{region}/status", apiSharedMemory, (*h).regions},
		{post, "/v2/systemsharedmemory/region/{region}/register", apiSharedMemory, (*h).register},
		{post, "/v2/systemsharedmemory/region/{region}/unregister", apiSharedMemory, (*h).unregister},
		{get, "/v2/cudasharedmemory/status", apiSharedMemory, (*h).cudaRegions},
		{post, "/v2/cudasharedmemory/unregister", apiSharedMemory, (*h).cudaUnregister},
		{get, "/v2/cudasharedmemory/region/{region}/status", apiSharedMemory, (*h).cudaRegions},
		{post, "/v2/cudasharedmemory/region/{region}/register", apiSharedMemory, (*h).cudaRegister},
		{post, "/v2/cudasharedmemory/region/{region}/unregister", apiSharedMemory, (*h).cudaUnregister},
		{get, "/v2/logging", apiLogging, (*h).logSettings},
		{post, "/v2/logging", apiLogging, (*h).logSettings},
		{get, "/v2/trace/setting", apiTrace, (*h).traceSettings},
		{post, "/v2/trace/setting", apiTrace, (*h).traceSettings},
		{get, "/v2/models/{name}/trace/setting", apiTrace, (*h).traceSettings},
		{post, "/v2/models/{name}/trace/setting", apiTrace, (*h).traceSettings},
	}
	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		table = append(table,
			route{get, model, apiMetadata, (*h).modelMetadata},
			route{get, model + "/ready", apiHealth, (*h).modelReady},
			route{get, model + "/config", apiModelConfig, (*h).modelConfig},
			route{get, model + "/stats", apiStatistics, (*h).statistics},
			route{post, model + "/infer", apiInference, (*h).infer},
			route{post, model + "/generate", apiInference, notImplemented},
			route{post, model + "/generate_stream", apiInference, notImplemented},
		)
	}
	for _, repository := range []string{"/v2/repository", "/v2/repository/{repository}"} {
		table = append(table,
			route{post, repository + "/index", apiRepository, (*h).index},
			route{post, repository + "/models/{name}/load", apiRepository, (*h).load},
			route{post, repository + "/models/{name}/unload", apiRepository, (*h).unload},
		)
	}
	return table
}
