// Package proc finds processes, and signals them without ever hitting one that has
// taken over the id of another. Only on Linux does it find any.
package proc

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"syscall"
)

// Signal sends a signal to the processes that list returns, and reports whether there were any.
//
// On Linux an os.Process refers to the process itself and not to its id. So one whose id is still
// listed after it was opened is either the one that is meant, or has ended and takes no signal.
func Signal(list func() []int, signal syscall.Signal) (found bool) {
	opened := map[int]*os.Process{}
	for _, id := range list() {
		if p, err := os.FindProcess(id); err == nil {
			opened[id] = p
			defer func() { _ = p.Release() }()
		}
	}
	if len(opened) == 0 {
		return false
	}
	for _, id := range list() {
		if p := opened[id]; p != nil {
			_ = p.Signal(signal) // it may just have ended
		}
	}
	return true
}

// Descendants returns the children of this process, their children, and so on.
func Descendants() []int {
	children := map[int][]int{}
	eachStat(func(id int, s stat) { children[s.parent] = append(children[s.parent], id) })
	found := children[os.Getpid()]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// InSession returns the processes of a session that have not ended. Session 0 has none.
func InSession(session int) (found []int) {
	eachStat(func(id int, s stat) {
		if s.session == session && session != 0 && !s.ended {
			found = append(found, id)
		}
	})
	return found
}

// InGroup returns the processes of a process group that have not ended.
func InGroup(group int) (found []int) {
	eachStat(func(id int, s stat) {
		if s.group == group && !s.ended {
			found = append(found, id)
		}
	})
	return found
}

// WithVariable returns the processes that were started with a NAME=value in their environment.
func WithVariable(pair string) (found []int) {
	each("environ", func(id int, environ []byte) {
		if slices.ContainsFunc(bytes.Split(environ, []byte{0}), func(v []byte) bool { return string(v) == pair }) {
			found = append(found, id)
		}
	})
	return found
}

type stat struct {
	parent, group, session int
	ended                  bool
}

func eachStat(visit func(id int, s stat)) {
	const state, parent, group, session, threads = 0, 1, 2, 3, 17 // the fields after the program's name, which may hold anything
	each("stat", func(id int, content []byte) {
		if fields := bytes.Fields(content[bytes.LastIndexByte(content, ')')+1:]); len(fields) > threads {
			// A process shows as a zombie as soon as its first thread has ended.
			s := stat{ended: string(fields[state]) == "Z" && string(fields[threads]) == "1"}
			s.group, _ = strconv.Atoi(string(fields[group]))
			s.parent, _ = strconv.Atoi(string(fields[parent]))
			s.session, _ = strconv.Atoi(string(fields[session]))
			visit(id, s)
		}
	})
}

// each visits one file of every process that lets it be read.
func each(file string, visit func(id int, content []byte)) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		id, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		if content, err := os.ReadFile("/proc/" + e.Name() + "/" + file); err == nil {
			visit(id, content)
		}
	}
}
