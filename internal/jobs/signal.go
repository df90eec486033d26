package jobs

import "sync"

// Signal wakes every goroutine that waits for a change. Its zero value is ready to use.
type Signal struct {
	mu      sync.Mutex
	changed chan struct{}
}

// Next returns a channel that is closed at the next change. Call it before
// looking at what may change, or a change in between is missed.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Raise announces a change.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
