package tune

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"gantry/internal/textfile"
	"gantry/internal/tritonpb/configpb/pbtxt"
)

const liveConfig, configsFolder = "config.pbtxt", "configs"

// readConfig gives no text for a model that has no config.
func readConfig(modelDir string) (string, error) {
	text, err := textfile.ReadLoosely(filepath.Join(modelDir, liveConfig), pbtxt.MaxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return text, err
}

// withSetting changes a config's text no more than the setting needs.
func withSetting(text string, s Setting, onGPU bool) (string, error) {
	config, _, err := pbtxt.Parse(text)
	if err != nil {
		return "", err
	}
	set := func(value int64, path ...string) {
		if err == nil {
			text, err = pbtxt.Set(text, strconv.FormatInt(value, 10), path...)
		}
	}
	if s.Batch > 0 {
		set(int64(s.Batch), "max_batch_size")
		if config.GetDynamicBatching() == nil {
			text = pbtxt.Append(text, "dynamic_batching {}")
		}
		set(s.DelayMicros, "dynamic_batching", "max_queue_delay_microseconds")
		if err == nil { // it would cut batches short of the size, or fail the load
			text, err = pbtxt.Remove(text, "dynamic_batching", "preferred_batch_size")
		}
		for i, sample := range config.GetModelWarmup() {
			if int(sample.GetBatchSize()) > s.Batch {
				set(int64(s.Batch), "model_warmup", pbtxt.Item(i), "batch_size")
			}
		}
	}
	for i, group := range config.GetInstanceGroup() {
		if !group.GetPassive() {
			set(int64(s.Instances), "instance_group", pbtxt.Item(i), "count")
		}
	}
	if len(config.GetInstanceGroup()) == 0 {
		cards := ""
		if onGPU { // with no group a model has the first card, and with one that names none it has all
			cards = ", gpus: [0]"
		}
		text = pbtxt.Append(text, fmt.Sprintf("instance_group [{ count: %d%s }]", s.Instances, cards))
	}
	return text, err
}

// checkTarget finds before the search what would keep its result from being written.
func checkTarget(modelDir, target string) error {
	live, _ := filepath.EvalSymlinks(filepath.Join(modelDir, liveConfig)) // it may be missing
	folder, err := filepath.EvalSymlinks(filepath.Dir(target))
	if errors.Is(err, fs.ErrNotExist) {
		return checkWritable(filepath.Dir(target))
	}
	if live == filepath.Join(folder, filepath.Base(target)) {
		return fmt.Errorf("%s is a link to %s, which would change the live config; choose another --name", liveConfig, target)
	}
	return checkWritable(target)
}

func checkWritable(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s: it is not a file", path)
	}
	if err := unix.Access(filepath.Dir(path)+"/.", unix.W_OK); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// writeConfig gives the file the live config's mode and owner, so that the same users can read it.
func writeConfig(modelDir, target, text string) error {
	imitate := func(path, original string, mode fs.FileMode) error {
		if info, err := os.Stat(original); err == nil {
			mode = info.Mode().Perm()
			stat := info.Sys().(*syscall.Stat_t)
			_ = os.Chown(path, int(stat.Uid), int(stat.Gid)) // only root may give a file away
		}
		return os.Chmod(path, mode)
	}
	folder := filepath.Dir(target)
	err := os.Mkdir(folder, 0o750)
	if err == nil {
		err = imitate(folder, modelDir, 0o755)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	draft, err := os.CreateTemp(folder, ".tune-") // a repository ignores a name with a dot
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(text)
	if err := errors.Join(err, imitate(draft.Name(), filepath.Join(modelDir, liveConfig), 0o644), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), target)
}
