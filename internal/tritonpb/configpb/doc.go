// Package configpb holds the schema of config.pbtxt. `go generate` in the folder above writes its code.
package configpb
