package main

// A job is one entry of a log. Times are whole seconds.
type job struct {
	// number is the log's, and only for messages.
	number int64
	user   int64
	// submit counts from any moment, and is the same one for all of a log's jobs.
	submit, run int64
	// limit is at least run, or 0 if the job has none.
	limit int64
	// It takes cpus on each of so many nodes, all at once.
	nodes, cpus int
}

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
	// maxLimit is the longest time limit that a pod can have.
	maxLimit = 365 * day
)

func (j job) size() int { return j.nodes * j.cpus }
