package store

import "time"

const (
	// A flush costs two syncs that compete with the log's, so it is rare.
	flushInterval = time.Second
	// A flush is put off while burstBytes of changes come in each interval. It rewrites the whole page
	// of each record, and in a large file only a large flush finds several changes on one page.
	burstBytes = 1 << 20
	// flushBytes of changes are flushed at once, in a burst too.
	flushBytes = 16 << 20
	// maxUnflushedBytes is where WaitForRoom starts to block.
	maxUnflushedBytes = 64 << 20
)

func (s *Store) flushInBackground() {
	defer close(s.stopped)
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	failing := false
	for {
		hurry := s.hurry
		if failing {
			hurry = nil
		}
		select {
		case <-s.stop:
			return
		case <-ticker.C:
			if s.inBurst() && !failing {
				continue
			}
		case <-hurry:
		}
		_ = s.Flush() // Err has what another try may mend
		err := s.Err()
		if err != nil && !failing {
			s.options.Log.Error("cannot write the state file; will keep trying", "error", err)
		} else if err == nil && failing {
			s.options.Log.Info("the state file can be written again")
		}
		failing = err != nil
	}
}

// inBurst reports whether what is staged has grown by burstBytes since it was last asked.
func (s *Store) inBurst() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	grown := s.staged.bytes - s.staged.bytesAtTick
	s.staged.bytesAtTick = s.staged.bytes
	return grown >= burstBytes
}
