package model

import (
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The defaults are those that the API documents, and that an agent applies.

// grace returns how long a run has between SIGTERM and SIGKILL.
func grace(run *v1.Run) time.Duration {
	if run.GetGrace() == nil {
		return 10 * time.Second
	}
	return run.GetGrace().AsDuration()
}

// stopDelay returns how long a ready run goes on serving before its SIGTERM.
func stopDelay(run *v1.Run) time.Duration {
	if run.GetStopDelay() == nil && len(run.GetPorts()) > 0 {
		return time.Second
	}
	return run.GetStopDelay().AsDuration()
}

// StoppingTime returns how many seconds the spec's task may take to stop. That is known only of a run, and is otherwise 0.
func (s *Spec) StoppingTime() uint32 {
	if s.run == nil {
		return 0
	}
	return Seconds(stopDelay(s.Object.GetRun()) + grace(s.Object.GetRun()))
}

// Stay returns for how many seconds a pod can keep its room: its time limit, and then the time to stop. It is 0 if it has no limit.
func (s *Spec) Stay() uint32 {
	if s.timeLimit == 0 {
		return 0
	}
	return s.timeLimit + s.StoppingTime()
}
