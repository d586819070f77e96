package infer

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"maps"
	"slices"
)

// cacheKey stands for all that an answer depends on. The digest is cryptographic, since a hit is not compared
// with the request that made it.
type cacheKey struct {
	model  uint64
	digest [sha256.Size]byte
}

// newCacheKey reports false for a request that cannot be read cheaply, or at all.
func newCacheKey(model uint64, request *Request) (cacheKey, bool) {
	h := fieldHash{Hash: sha256.New()}
	h.number(len(request.Inputs))
	for _, name := range slices.Sorted(maps.Keys(request.Inputs)) {
		t := request.Inputs[name]
		if t == nil || t.Device() != nil {
			return cacheKey{}, false
		}
		h.field([]byte(name))
		h.number(int(t.Type))
		h.number(len(t.Shape))
		for _, size := range t.Shape {
			h.number(int(size))
		}
		h.field(t.Bytes())
	}
	h.number(len(request.Parameters))
	for _, name := range slices.Sorted(maps.Keys(request.Parameters)) {
		switch value := request.Parameters[name].(type) {
		case string, bool, int64, uint64, float64:
			h.field([]byte(name))
			h.field(fmt.Appendf(nil, "%T %v", value, value))
		default:
			return cacheKey{}, false
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(request.Outputs))) {
		h.field([]byte(name))
	}
	key := cacheKey{model: model}
	h.Sum(key.digest[:0])
	return key, true
}

// fieldHash puts its length before each field, so that no two requests give the same stream of bytes.
type fieldHash struct {
	hash.Hash
	scratch [8]byte
}

func (h *fieldHash) number(n int) {
	h.Write(binary.LittleEndian.AppendUint64(h.scratch[:0], uint64(n)))
}

func (h *fieldHash) field(data []byte) {
	h.number(len(data))
	h.Write(data)
}
