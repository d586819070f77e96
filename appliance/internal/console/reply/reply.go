// Package reply is how the console's routes read and answer JSON.
package reply

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
)

// maxRequestBytes is the size limit of a config, which no change to one can exceed.
const maxRequestBytes = 1 << 20

// JSON answers with value, which no cache may keep.
func JSON(w http.ResponseWriter, status int, value any) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}

// Error answers with a message for the user.
func Error(w http.ResponseWriter, status int, text string) {
	JSON(w, status, map[string]string{"error": text})
}

// Decode reads the request's JSON into value. If it cannot, it answers and returns false.
func Decode(w http.ResponseWriter, r *http.Request, value any) bool {
	// Another site's form cannot send this type.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		Error(w, http.StatusUnsupportedMediaType, "the body must have the Content-Type application/json")
		return false
	}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(value)
	if err == nil {
		if _, after := decoder.Token(); !errors.Is(after, io.EOF) {
			err = errors.New("more follows the JSON value")
		}
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		Error(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes", maxRequestBytes))
	} else if err != nil {
		Error(w, http.StatusBadRequest, "read the body: "+err.Error())
	}
	return err == nil
}
