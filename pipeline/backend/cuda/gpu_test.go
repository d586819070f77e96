//go:build gpu

package cuda

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/convert"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

func openGPU(t testing.TB, pascal bool) *Backend {
	t.Helper()
	testenv.Libraries()
	options := Options{
		Pascal:   pascal,
		CacheDir: filepath.Join(testenv.Root(), ".cache", "gpu"),
		Log:      slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	b, err := Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left := b.first.pool.Outstanding(); left != 0 {
			t.Errorf("%d buffers are outstanding", left)
		}
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

// inBothFormats runs the test as this card, and as a GTX 1060.
func inBothFormats(t *testing.T, test func(t *testing.T, b *Backend)) {
	t.Run("native", func(t *testing.T) { test(t, openGPU(t, false)) })
	t.Run("pascal", func(t *testing.T) { test(t, openGPU(t, true)) })
}

// addModel returns a new repository that holds the source as "network".
func addModel(t testing.TB, source string) string {
	t.Helper()
	dir := t.TempDir()
	if _, err := convert.Add(t.Context(), convert.Options{Source: source, Repository: dir, Name: "network"}); err != nil {
		t.Fatal(err)
	}
	return dir
}

// openEnsemble loads that repository on the engine, or on the CPU if that is nil.
func openEnsemble(t testing.TB, dir string, engine infer.Backend, pool *tensor.Pool) *repository.Model {
	t.Helper()
	var err error
	if engine == nil {
		if engine, err = onnx.New(pool, silent); err != nil {
			t.Fatal(err)
		}
	}
	repo, err := repository.Open(t.Context(), repository.Options{Dirs: []string{dir}, Backends: map[string]infer.Backend{"onnxruntime": engine, "gantry": builtin.New(pool, nil)}, Log: silent})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := repo.Close(); err != nil {
			t.Error(err)
		}
	})
	ensemble, err := repo.Model("network_pipeline", 0)
	if err != nil {
		t.Fatal(err)
	}
	return ensemble
}

func load(t testing.TB, b *Backend, spec infer.Spec) *executor {
	t.Helper()
	loaded, err := b.Load(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := loaded.Close(); err != nil {
			t.Error(err)
		}
	})
	return loaded.(*executor)
}

func networkSpec(dir string) infer.Spec {
	return infer.Spec{Name: "network", Dir: filepath.Join(dir, "network", "1"), File: "model.onnx", MaxBatchSize: 32}
}
