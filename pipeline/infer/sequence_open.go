package infer

// IsOpen reports whether the sequence has started here and not ended.
func (s *Sequencer) IsOpen(sequence Sequence) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[sequence.id()] != nil
}
