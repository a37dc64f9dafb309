package placement

// A changeLog lists what has changed, for the caches that catch up only when they are used. It
// forgets entries once catching up would cost as much as starting afresh.
type changeLog[T any] struct {
	dropped int
	entries []T
}

// note adds an entry for one of so many things.
func (l *changeLog[T]) note(entry T, things int) {
	const fewest = 64
	if keep := max(things, fewest); len(l.entries) >= 2*keep {
		l.dropped += len(l.entries) - keep
		l.entries = append(l.entries[:0], l.entries[len(l.entries)-keep:]...)
	}
	l.entries = append(l.entries, entry)
}

func (l *changeLog[T]) end() int { return l.dropped + len(l.entries) }

// neverSeen is before every entry of a changeLog, forgotten ones included.
const neverSeen = -1

// since returns the entries from some number on, unless they have been forgotten.
func (l *changeLog[T]) since(seen int) (entries []T, known bool) {
	if seen < l.dropped {
		return nil, false
	}
	return l.entries[seen-l.dropped:], true
}
