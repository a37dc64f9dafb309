// Package fifo has a lock for work that may take long, such as a write to disk.
package fifo

// A Mutex serves its waiters in order. Unlike a sync.Mutex, it lets the clock of
// testing/synctest go on while they wait, so the fault suite can slow its holder.
type Mutex struct{ held chan struct{} }

// NewMutex returns one that is unlocked.
func NewMutex() Mutex { return Mutex{make(chan struct{}, 1)} }

// Lock waits for the lock.
func (m Mutex) Lock() { m.held <- struct{}{} }

// Unlock gives it to the next waiter.
func (m Mutex) Unlock() { <-m.held }
