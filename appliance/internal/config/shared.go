package config

import "sync"

// shared gives each load the same object for the same text, where two would not be reflect.DeepEqual and a reload
// would see a change: a pool of certificates holds funcs, and a time zone remembers when it was loaded.
type shared[T any] struct{ made sync.Map }

// get keeps nothing if build fails.
func (s *shared[T]) get(text string, build func(string) (*T, error)) (*T, error) {
	made, err := build(text)
	if err != nil {
		return nil, err
	}
	first, _ := s.made.LoadOrStore(text, made)
	return first.(*T), nil
}
