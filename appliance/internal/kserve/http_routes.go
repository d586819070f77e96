package kserve

import (
	"net/http"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/canary"
)

// route is one method on one path. openapi.yaml describes each, under its api as the tag.
type route struct {
	method, pattern string
	// api is Triton's name for the group that the route is restricted with.
	api    string
	needs  access.Role
	handle func(*httpServer, *httpExchange) error
}

// routes is the whole HTTP side: nothing is answered that is not listed here. The entries have no
// field names, so one that leaves its role out does not compile.
func routes() []route {
	const get, post = http.MethodGet, http.MethodPost
	const anyone, view, administer = access.None, access.View, access.Administer
	type h = httpServer
	table := []route{
		{post, "/v1/detect", apiInference, view, (*h).detect},
		{get, "/v2", apiMetadata, view, (*h).serverMetadata},
		{get, "/v2/openapi.json", apiMetadata, view, (*h).openAPI},
		{get, "/v2/health/live", apiHealth, anyone, (*h).live},
		{get, "/v2/health/ready", apiHealth, anyone, (*h).ready},
		{get, "/v2/models/stats", apiStatistics, view, (*h).statistics},
		{get, "/v2/canaries", apiRepository, view, (*h).canaries},
		{post, "/v2/canaries/{name}/start", apiRepository, administer, canaryAct(canary.Start)},
		{post, "/v2/canaries/{name}/promote", apiRepository, administer, canaryAct(canary.Promote)},
		{post, "/v2/canaries/{name}/rollback", apiRepository, administer, canaryAct(canary.Rollback)},
		{get, "/v2/systemsharedmemory/status", apiSharedMemory, view, (*h).regions},
		{post, "/v2/systemsharedmemory/register", apiSharedMemory, administer, (*h).register},
		{post, "/v2/systemsharedmemory/unregister", apiSharedMemory, administer, (*h).unregister},
		{get, "/v2/systemsharedmemory/region/{region}/status", apiSharedMemory, view, (*h).regions},
		{post, "/v2/systemsharedmemory/region/{region}/register", apiSharedMemory, administer, (*h).register},
		{post, "/v2/systemsharedmemory/region/{region}/unregister", apiSharedMemory, administer, (*h).unregister},
		{get, "/v2/cudasharedmemory/status", apiSharedMemory, view, (*h).cudaRegions},
		{post, "/v2/cudasharedmemory/unregister", apiSharedMemory, administer, (*h).cudaUnregister},
		{get, "/v2/cudasharedmemory/region/{region}/status", apiSharedMemory, view, (*h).cudaRegions},
		{post, "/v2/cudasharedmemory/region/{region}/register", apiSharedMemory, administer, (*h).cudaRegister},
		{post, "/v2/cudasharedmemory/region/{region}/unregister", apiSharedMemory, administer, (*h).cudaUnregister},
		{get, "/v2/logging", apiLogging, view, (*h).logSettings},
		{post, "/v2/logging", apiLogging, administer, (*h).logSettings},
		{get, "/v2/trace/setting", apiTrace, view, (*h).traceSettings},
		{post, "/v2/trace/setting", apiTrace, administer, (*h).traceSettings},
		{get, "/v2/models/{name}/trace/setting", apiTrace, view, (*h).traceSettings},
		{post, "/v2/models/{name}/trace/setting", apiTrace, administer, (*h).traceSettings},
	}
	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		table = append(table,
			route{get, model, apiMetadata, view, (*h).modelMetadata},
			route{get, model + "/ready", apiHealth, view, (*h).modelReady},
			route{get, model + "/config", apiModelConfig, view, (*h).modelConfig},
			route{get, model + "/stats", apiStatistics, view, (*h).statistics},
			route{post, model + "/infer", apiInference, view, (*h).infer},
			route{post, model + "/generate", apiInference, view, (*h).generate},
			route{post, model + "/generate_stream", apiInference, view, (*h).generateStream},
		)
	}
	for _, repository := range []string{"/v2/repository", "/v2/repository/{repository}"} {
		table = append(table,
			route{post, repository + "/index", apiRepository, view, (*h).index},
			route{post, repository + "/models/{name}/load", apiRepository, administer, (*h).load},
			route{post, repository + "/models/{name}/unload", apiRepository, administer, (*h).unload},
		)
	}
	return table
}
