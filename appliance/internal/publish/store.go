package publish

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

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
	// Interrupted says that a reload ended the publishing under Prefix, and no broker could be told.
	Interrupted bool `json:"interrupted,omitempty"`
	// Retired holds the topics of an earlier prefix that was left like that.
	Retired []string `json:"retired,omitempty"`
	// Commands holds the keys of those done, oldest first.
	Commands []string `json:"commands,omitempty"`
}

// store remembers which retained topics this box has yet to clear, and which commands it has done.
type store struct {
	path string
	log  *slog.Logger

	mu sync.Mutex
	record
	current, removed []string
	// uncleared holds, by a broker's address, the topics that it may still retain and should not.
	uncleared map[string][]string
}

func openStore(dir string, config Config, cameras []string, log *slog.Logger) (*store, error) {
	s := &store{path: filepath.Join(dir, storeFile), log: log, uncleared: map[string][]string{}}
	if err := s.load(); err != nil {
		return nil, err
	}
	changed := s.Interrupted || s.Prefix != config.Prefix
	// Topics under an earlier prefix otherwise stay: this folder may be a copy from a box that still publishes there.
	if s.Prefix != config.Prefix {
		if s.Interrupted {
			s.Retired = slices.Concat(s.Retired, []string{statusTopic(s.Prefix), boxTopic(s.Prefix)}, s.stateTopics(s.Cameras))
			s.Retired = slices.Compact(slices.Sorted(slices.Values(s.Retired)))
		}
		s.Cameras = nil
	}
	s.Prefix, s.Interrupted, s.current = config.Prefix, false, s.Cameras
	for _, broker := range config.Brokers {
		s.uncleared[broker.Address] = slices.Clone(s.Retired)
	}
	if changed {
		s.save()
	}
	s.follow(cameras)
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

func (s *store) stateTopics(cameras []string) (topics []string) {
	for _, camera := range cameras {
		topics = append(topics, cameraTopic(s.Prefix, camera, stateLevel))
	}
	return topics
}

func without(list, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(unwanted, item) })
}

// follow takes the cameras of the config. It must come before the first state of a new one, or a crash could leave that behind.
func (s *store) follow(cameras []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gone := without(s.current, cameras)
	s.current, s.removed = cameras, append(without(s.removed, cameras), gone...)
	for address, topics := range s.uncleared {
		s.uncleared[address] = append(without(topics, s.stateTopics(cameras)), s.stateTopics(gone)...)
	}
	s.update(s.Retired)
}

// toClear lists the retained topics that the broker should drop.
func (s *store) toClear(broker broker.Broker) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.uncleared[broker.Address]
}

// cleared notes that the broker has dropped them. They are forgotten once every broker has.
func (s *store) cleared(broker broker.Broker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uncleared[broker.Address] = nil
	left := slices.Concat(slices.Collect(maps.Values(s.uncleared))...)
	s.removed = slices.DeleteFunc(s.removed, func(camera string) bool {
		return !slices.Contains(left, cameraTopic(s.Prefix, camera, stateLevel))
	})
	s.update(slices.DeleteFunc(slices.Clone(s.Retired), func(topic string) bool { return !slices.Contains(left, topic) }))
}

func (s *store) update(retired []string) {
	if cameras := slices.Concat(s.current, s.removed); !slices.Equal(cameras, s.Cameras) || !slices.Equal(retired, s.Retired) {
		s.Cameras, s.Retired = cameras, retired
		s.save()
	}
}

func (s *store) setInterrupted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Interrupted = true
	s.save()
}

func (s *store) isDone(command string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.Commands, command)
}

func (s *store) setDone(command string) {
	s.mu.Lock()
	defer s.mu.Unlock()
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
