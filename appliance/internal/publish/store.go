package publish

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	storeFile   = "mqtt.json"
	storeFormat = 1
)

var errDamaged = errors.New("damaged")

// record is what outlives the process.
type record struct {
	Format int    `json:"format"`
	Epoch  string `json:"epoch"`
	Prefix string `json:"prefix"`
	// Cameras may have a retained state under Prefix, on some broker.
	Cameras []string `json:"cameras"`
}

// store remembers the epoch, and which retained topics this box has yet to clear.
type store struct {
	record
	dir     *os.File // locked while open
	log     *slog.Logger
	current []string
	removed []string
	// uncleared holds the addresses of the brokers that may still retain a removed camera.
	uncleared map[string]bool
}

func openStore(dir string, config Config, cameras []Camera, log *slog.Logger) (*store, error) {
	locked, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	s := &store{dir: locked, log: log, uncleared: map[string]bool{}}
	if err := s.load(); err != nil {
		s.close()
		return nil, err
	}
	for _, camera := range cameras {
		s.current = append(s.current, camera.Name)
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

func lockFolder(dir string) (*os.File, error) {
	const writable = 2 // W_OK
	err := os.MkdirAll(dir, 0o750)
	// A disk that has turned read-only since the store was made is no more reason to stay down than a full one.
	if _, noStore := os.Stat(filepath.Join(dir, storeFile)); err == nil && noStore != nil {
		err = syscall.Access(dir, writable)
	}
	var folder *os.File
	if err == nil {
		folder, err = os.Open(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("state_dir %s: %w; set state_dir to a folder that this user can write", dir, rootCause(err))
	}
	// A file system that has no locks is no reason to stay down.
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		folder.Close()
		return nil, fmt.Errorf("state_dir %s: in use by another gantry; stop that one, or give this one its own state_dir", dir)
	}
	return folder, nil
}

func (s *store) path() string { return filepath.Join(s.dir.Name(), storeFile) }

func (s *store) load() error {
	var err error
	s.record, err = readRecord(s.path())
	if errors.Is(err, errDamaged) {
		kept := s.path() + ".damaged"
		s.log.Error("starting a new epoch", "err", err, "kept_as", kept)
		if err := os.Rename(s.path(), kept); err != nil {
			return fmt.Errorf("state_dir: %w", err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.record = record{Format: storeFormat, Epoch: rand.Text()}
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
		return record{}, fmt.Errorf("%s has format %d, and this gantry reads %d; upgrade gantry, or remove the file to start a new epoch",
			path, r.Format, storeFormat)
	case err != nil || r.Format < 1 || r.Epoch == "":
		return record{}, fmt.Errorf("%s is %w", path, errDamaged)
	}
	return r, nil
}

// removedCameras lists the cameras whose retained state the broker should drop.
func (s *store) removedCameras(broker Broker) []string {
	if !s.uncleared[broker.Address] {
		return nil
	}
	return s.removed
}

// cleared notes that the broker has dropped them. They are forgotten once every broker has.
func (s *store) cleared(broker Broker) {
	delete(s.uncleared, broker.Address)
	if len(s.uncleared) == 0 {
		s.update(s.Prefix, s.current)
	}
}

// update only logs a failure: a full disk must not stop the cameras.
func (s *store) update(prefix string, cameras []string) {
	if prefix == s.Prefix && slices.Equal(cameras, s.Cameras) {
		return
	}
	s.Prefix, s.Cameras = prefix, cameras
	if err := s.save(); err != nil {
		s.log.Error("cannot save the epoch and the list of cameras", "err", err)
	}
}

func (s *store) save() error {
	file, err := os.Create(s.path() + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(s.record), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), s.path()); err != nil {
		return err
	}
	return s.dir.Sync()
}

func (s *store) close() { s.dir.Close() }
