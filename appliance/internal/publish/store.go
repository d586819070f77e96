package publish

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"gantry/appliance/internal/broker"
)

const (
	storeFile   = "mqtt.json"
	storeFormat = 1
	// rememberedCommands is how many of the latest commands with an id are known as done.
	rememberedCommands = 1024
)

var errDamaged = errors.New("damaged")

// record is what outlives the process.
type record struct {
	Format int    `json:"format"`
	Prefix string `json:"prefix"`
	// Cameras may have a retained state under Prefix, on some broker.
	Cameras []string `json:"cameras"`
	// Commands holds the keys of those done, oldest first.
	Commands []string `json:"commands,omitempty"`
}

// store remembers which retained topics this box has yet to clear, and which commands it has done.
// One goroutine uses it at a time.
type store struct {
	record
	path    string
	log     *slog.Logger
	current []string
	removed []string
	// uncleared holds the addresses of the brokers that may still retain a removed camera.
	uncleared map[string]bool
}

func openStore(dir string, config Config, cameras []string, log *slog.Logger) (*store, error) {
	s := &store{path: filepath.Join(dir, storeFile), log: log, current: cameras, uncleared: map[string]bool{}}
	if err := s.load(); err != nil {
		return nil, err
	}
	// Topics under an earlier prefix stay: this folder may be a copy from a box that still publishes there.
	if s.Prefix == config.Prefix {
		s.removed = slices.DeleteFunc(slices.Clone(s.Cameras), func(name string) bool { return slices.Contains(s.current, name) })
	}
	for _, broker := range config.Brokers {
		s.uncleared[broker.Address] = true
	}
	s.update(config.Prefix, slices.Concat(s.current, s.removed))
	return s, nil
}

func (s *store) load() error {
	var err error
	s.record, err = readRecord(s.path)
	if errors.Is(err, errDamaged) {
		kept := s.path + ".damaged"
		s.log.Error("forgetting the earlier cameras' topics and the commands done", "err", errors.Join(err, os.Rename(s.path, kept)), "kept_as", kept)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func readRecord(path string) (record, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return record{}, fmt.Errorf("state_dir: %w", err)
	}
	var r record
	err = json.Unmarshal(data, &r)
	switch {
	case r.Format > storeFormat:
		return record{}, fmt.Errorf("%s has format %d, and this gantry reads %d; upgrade gantry, or remove the file", path, r.Format, storeFormat)
	case err != nil || r.Format < 1:
		return record{}, fmt.Errorf("%s is %w", path, errDamaged)
	}
	return r, nil
}

// removedCameras lists the cameras whose retained state the broker should drop.
func (s *store) removedCameras(broker broker.Broker) []string {
	if !s.uncleared[broker.Address] {
		return nil
	}
	return s.removed
}

// cleared notes that the broker has dropped them. They are forgotten once every broker has.
func (s *store) cleared(broker broker.Broker) {
	delete(s.uncleared, broker.Address)
	if len(s.uncleared) == 0 {
		s.update(s.Prefix, s.current)
	}
}

func (s *store) update(prefix string, cameras []string) {
	if prefix != s.Prefix || !slices.Equal(cameras, s.Cameras) {
		s.Prefix, s.Cameras = prefix, cameras
		s.save()
	}
}

func (s *store) isDone(command string) bool { return slices.Contains(s.Commands, command) }

func (s *store) setDone(command string) {
	s.Commands = append(s.Commands[max(0, len(s.Commands)+1-rememberedCommands):], command)
	s.save()
}

// save only logs a failure: a full disk must not stop the cameras.
func (s *store) save() {
	s.Format = storeFormat
	if err := replaceFile(s.path, s.record); err != nil {
		s.log.Error("cannot save the list of cameras and of the commands done", "err", err)
	}
}

func replaceFile(path string, content record) error {
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(content), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
