package repository_test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

func TestUploadLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := explicit()
		options.AllowUpload, options.UploadDir = true, t.TempDir()
		s := newSite(t, options)
		upload := func(name, prefix string, count int, data []byte) error {
			files := map[string][]byte{}
			for i := range count {
				files[prefix+strconv.Itoa(i)] = data
			}
			return s.Load(t.Context(), name, repository.Override{Config: plainJSON, Files: files})
		}
		expectError(t, upload("m", "1/", 1001, nil), infer.ErrInvalid, "1001 files")
		expectError(t, upload("m", "1/", 513, make([]byte, 4<<20)), infer.ErrInvalid, "2 GiB")
		expectError(t, upload("m", strings.Repeat("1/", 16), 1, nil), infer.ErrInvalid, "16 deep")
		if left, err := os.ReadDir(options.UploadDir); err != nil || len(left) > 0 {
			t.Errorf("refused uploads left %v, %v", left, err)
		}
		for i := range 256 {
			s.ok(upload("m"+strconv.Itoa(i), "1/", 1, nil))
		}
		expectError(t, upload("m", "1/", 1, nil), infer.ErrUnavailable, "unload some first")
		s.ok(s.Unload("m0", false))
		synctest.Wait()
		s.ok(upload("m", "1/", 1, nil))
	})
}
