package kserve

import "net/http"

// RouteAPIs gives each route's restricted API, by "METHOD pattern".
func RouteAPIs() map[string]string {
	apis := map[string]string{}
	for _, route := range routes() {
		apis[route.method+" "+route.pattern] = route.api
	}
	return apis
}

// RouteRoles gives the role that each route needs, by "METHOD pattern".
func RouteRoles() map[string]string {
	roles := map[string]string{}
	for _, route := range routes() {
		roles[route.method+" "+route.pattern] = route.needs.String()
	}
	return roles
}

// HeldBuffers counts the pooled buffers that the handler's requests still have.
func HeldBuffers(handler http.Handler) int {
	return handler.(*httpServer).memory.pool.Load().Outstanding()
}

// CheckJSON is the verdict of the requests' reader on any JSON text.
func CheckJSON(text []byte) error {
	r := jsonReader{text: text}
	r.skip()
	return r.end()
}
