//go:build peers

package peers

import (
	"fmt"
	"os"
	"testing"
)

func named(name string) string { return `{"name":"` + name + `"}` }

func describing() []request {
	requests := []request{
		get("/v2/health/live"), get("/v2/health/ready"), get("/v2").differs(identity),
		rpc("ServerLive", "{}"), rpc("ServerReady", "{}"), rpc("Check", "{}"), rpc("ServerMetadata", "{}").differs(identity),
		get("/v2/nothing"), get("/v2/models"), get("/v2/models/negate/nothing"),
		post("/v2/health/live", ""), post("/v2/models/negate", ""), post("/v2/models/negate/config", ""), get("/v2/repository/index"),
		post("/v2/repository/index", ""), post("/v2/repository/index", `{"ready":true}`),
		post("/v2/repository/index", `{"ready":7}`).differs(mistake),
		rpc("RepositoryIndex", "{}"), rpc("RepositoryIndex", `{"repository_name":"other"}`),
		post("/v2/repository/models/negate/load", ""), post("/v2/repository/models/negate/unload", ""),
		rpc("RepositoryModelLoad", `{"model_name":"negate"}`), rpc("RepositoryModelUnload", `{"model_name":"negate"}`),

		get("/v2/logging"), get("/v2/trace/setting"), get("/v2/models/negate/trace/setting"),
		rpc("LogSettings", "{}"), rpc("TraceSetting", "{}"),
	}
	for _, m := range everyModel {
		requests = append(requests, get("/v2/models/"+m.name), get("/v2/models/"+m.name+"/config"),
			rpc("ModelMetadata", named(m.name)), rpc("ModelConfig", named(m.name)))
	}
	for _, m := range [][2]string{{"plus", "2"}, {"plus", "1"}, {"plus", "new"}, {"absent", "1"}} {
		for _, route := range []string{"", "/ready", "/config", "/stats"} {
			requests = append(requests, get("/v2/models/"+m[0]+"/versions/"+m[1]+route))
		}
		for _, method := range []string{"ModelMetadata", "ModelReady", "ModelConfig", "ModelStatistics"} {
			requests = append(requests, rpc(method, fmt.Sprintf(`{"name":%q,"version":%q}`, m[0], m[1])))
		}
	}
	return requests
}

// statistics must come first, before any request that only one of the servers runs.
func statistics() []request {
	return []request{
		infer("twice", twoRows), infer("addsub", twoRows), infer("scores", scoreRow), infer("negate", four), infer("negate", scoreRow),
		get("/v2/models/stats"), get("/v2/models/plus/stats"), get("/v2/models/absent/stats"), rpc("ModelStatistics", named("twice")),
	}
}

func sharedMemory(t *testing.T) []request {
	key := fmt.Sprint("/gantry-peers-", os.Getpid())
	for _, file := range []string{"/dev/shm" + key, "/dev/shm" + key + "-b"} {
		check(t, os.WriteFile(file, []byte(packed[float32](1, 2, 3, 4, 5, 6, 7, 8)), 0o600))
		t.Cleanup(func() { check(t, os.Remove(file)) })
	}
	const system = "/v2/systemsharedmemory"
	region := func(key string, size int) string {
		return fmt.Sprintf(`{"key":%q,"offset":0,"byte_size":%d}`, key, size)
	}
	place := func(name string, offset, size int) string {
		return fmt.Sprintf(`"parameters":{"shared_memory_region":%q,"shared_memory_offset":%d,"shared_memory_byte_size":%d}`, name, offset, size)
	}
	from := func(place string) string { return input("INPUT0", "FP32", "4", ","+place) }
	into := func(place string) string { return `"outputs":[{"name":"OUTPUT0",` + place + `}]` }
	const grpcPlace = `"parameters":{"shared_memory_region":{"string_param":"b"},"shared_memory_byte_size":{"int64_param":16}}`
	registerB := rpc("SystemSharedMemoryRegister", `{"name":"b",`+region(key+"-b", 16)[1:])
	return []request{
		get(system + "/status"),
		post(system+"/region/a/register", region(key, 32)),
		post(system+"/region/a/register", region(key, 32)),
		post(system+"/region/c/register", region(key+"-absent", 32)).differs(mistake),
		post(system+"/region/c/register", `{"byte_size":32}`),
		registerB, registerB,
		get(system + "/status"), get(system + "/region/a/status"), get(system + "/region/c/status"),
		rpc("SystemSharedMemoryStatus", "{}"), rpc("SystemSharedMemoryStatus", named("c")),
		infer("negate", from(place("a", 0, 16))),
		infer("negate", from(place("a", 0, 16)), into(place("a", 16, 16))),
		infer("negate", from(place("a", 16, 16))),
		infer("negate", from(place("a", 20, 16))),
		infer("negate", from(place("a", 0, 12))),
		infer("negate", from(place("c", 0, 16))),
		infer("negate", four, into(place("a", 16, 8))).differs(mistake),
		rpc("ModelInfer", call("negate", from(grpcPlace))),
		rpc("ModelInfer", call("negate", contents("INPUT0", "FP32", "4", "fp32", "1,2,3,4"), into(grpcPlace))),
		post(system+"/region/a/unregister", ""), post(system+"/region/c/unregister", ""),
		get(system + "/status"),
		rpc("SystemSharedMemoryUnregister", named("b")), post(system+"/unregister", ""),
		rpc("SystemSharedMemoryStatus", "{}"),
		post(system+"/region/c/register", region(key, 33)),
		get("/v2/cudasharedmemory/status"), post("/v2/cudasharedmemory/unregister", ""),
		rpc("CudaSharedMemoryStatus", "{}"), rpc("CudaSharedMemoryUnregister", "{}"),
	}
}

// control starts with only negate loaded, and the statistics restricted.
func control() []request {
	const models = "/v2/repository/models/"
	index := post("/v2/repository/index", "")
	override := func(config string) string { return fmt.Sprintf(`{"parameters":{"config":%q}}`, config) }
	return []request{
		index, get("/v2/models/addsub/ready"), get("/v2/models/addsub"), infer("addsub", twoRows),
		get("/v2/models/stats"), rpc("ModelStatistics", "{}"),
		{method: "GET", target: "/v2/models/stats", headers: []string{"key", "open"}},
		post(models+"twice/load", ""), index, infer("twice", twoRows),
		post(models+"twice/load", "{}"),
		post(models+"twice/unload", `{"parameters":{"unload_dependents":true}}`), index,
		get("/v2/health/ready"), get("/v2/models/twice/ready"), get("/v2/models/twice/config"),
		infer("twice", twoRows), infer("addsub/versions/1", twoRows), rpc("ModelReady", named("twice")),
		rpc("RepositoryModelLoad", `{"model_name":"twice"}`),
		rpc("RepositoryModelUnload", `{"model_name":"addsub"}`), get("/v2/models/twice/ready"), index,
		rpc("RepositoryModelLoad", `{"model_name":"plus"}`), rpc("RepositoryIndex", `{"ready":true}`),
		post(models+"plus/load", override(`{"version_policy":{"specific":{"versions":[1]}},
			"input":[{"name":"INPUT0","data_type":"TYPE_FP32","dims":[1]}],"output":[{"name":"OUTPUT0","data_type":"TYPE_FP32","dims":[1]}]}`)),
		get("/v2/models/plus"), infer("plus", data("INPUT0", "FP32", "1", "10")),
		post(models+"absent/unload", ""), rpc("RepositoryModelUnload", `{"model_name":"absent"}`),
		post(models+"absent/load", "").differs(mistake), rpc("RepositoryModelLoad", `{"model_name":"absent"}`).differs(mistake),
		rpc("RepositoryModelLoad", `{"model_name":"negate","repository_name":"other"}`),
		post(models+"negate/load", "{").differs(mistake),
		post(models+"negate/load", override(`{"no_such_field":1}`)).differs(mistake),
		post(models+"negate/load", `{"parameters":{"file:1/model.onnx":"AAAA"}}`).differs(mistake),
		infer("negate", four), get(models + "negate/load"), get("/v2/health/ready"),
		post(models+"negate/unload", `{"parameters":{"unload_dependents":"yes"}}`).differs(stricter),
	}
}
