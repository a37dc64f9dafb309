package systemd

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/schedd-project/schedd/internal/agent/work"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The endings of a unit's two files. That of a stop is empty, so Stop needs no lock and hardly any disk.
const (
	recordSuffix = ".json"
	stopSuffix   = ".stop"
)

// A record is what the next agent must know of a unit. It is saved before the unit's file is
// written. It is never synced, since what loses it also ends the unit.
type record struct {
	Namespace  string `json:"namespace"`
	Pod        string `json:"pod"`
	UID        string `json:"uid"`
	Generation uint64 `json:"generation"`
	Node       string `json:"node"`

	Name      string   `json:"name"`
	Text      string   `json:"text"`
	MachineOf []string `json:"machineOf,omitempty"`
	Job       bool     `json:"job,omitempty"`
	Failures  int      `json:"failures,omitempty"`

	// Epoch is that of the systemd that got the file, and Installed is when. Older times that
	// systemd has under this name are an earlier task's.
	Epoch     uint64 `json:"epoch"`
	Installed moment `json:"installed"`
	// Trigger is the unit that starts this one. It stays when that goes, or updating a timer would run its service.
	Trigger string `json:"trigger,omitempty"`
	// Restarts are those that systemd's own count lacks.
	Restarts int32 `json:"restarts,omitempty"`
	// Culprit is the command beside the main one that made CulpritRun fail. systemd forgets it in a reload.
	Culprit    exit   `json:"culprit,omitzero"`
	CulpritRun string `json:"culpritRun,omitempty"`
	// Outcome is the last status, which is reported when the unit is Gone.
	Outcome *work.Status `json:"outcome,omitempty"`
	Gone    bool         `json:"gone,omitempty"`
}

// A unit is the work.Work of one task.
type unit struct {
	runner   *Runner
	path     string // of its files, without their endings
	task     *v1.TaskRef
	digest   string
	status   work.Latest[work.Status]
	stopping atomic.Bool
	running  atomic.Value // the id of the run that has not ended, or ""

	// The rest belongs to the loop.
	record
	arrived   moment
	adopted   bool // from an earlier agent, and not yet looked at
	unloaded  bool // systemd has yet to read its file
	tries     int  // starts since it last ran
	nextTry   moment
	refusal   string // why the last start came to nothing
	stoppedAt *state // what systemd said when it was last told to stop the unit
	crash     string // how it last failed, until it is ready again
	lastRun   run
	last      work.Status
	lastAt    moment
}

func (r *Runner) newUnit(id string, rec record) *unit {
	return &unit{
		runner: r, path: filepath.Join(r.dir, id), digest: hash(rec.Text), status: work.NewLatest[work.Status](), record: rec,
		task: &v1.TaskRef{Namespace: rec.Namespace, Name: rec.Pod, Uid: rec.UID, Generation: rec.Generation, Node: rec.Node},
	}
}

func (u *unit) Task() *v1.TaskRef          { return u.task }
func (u *unit) Digest() string             { return u.digest }
func (u *unit) Status() <-chan work.Status { return u.status }

// Update has nothing to do: all that systemd knows of a pod is its text.
func (*unit) Update(*v1.PodSpec) {}

func (u *unit) Stop() {
	if u.stopping.Swap(true) {
		return
	}
	if err := os.WriteFile(u.path+stopSuffix, nil, 0o600); err != nil {
		u.runner.log.Warn("cannot record that a unit is to stop", "pod", u.task.GetName(), "error", err)
	}
	u.runner.wake.Raise()
}

func (u *unit) Remove() error {
	return errors.Join(removeFile(u.path+recordSuffix), removeFile(u.path+stopSuffix))
}

func (u *unit) isLeaving() bool { return u.Outcome != nil || u.stopping.Load() }

func (u *unit) report(status work.Status) {
	if !reflect.DeepEqual(status, u.last) {
		u.last, u.lastAt = status, now()
		u.status.Put(status)
	}
}

// remember saves a change that the unit can go on without.
func (u *unit) remember() {
	if err := writeJSON(u.path+recordSuffix, u.record); err != nil {
		u.runner.log.Warn("cannot save the record of a unit", "unit", u.Name, "error", err)
	}
}

// load reads what earlier agents left.
func (r *Runner) load() error {
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		id, suffix, _ := strings.Cut(entry.Name(), ".")
		text, err := os.ReadFile(filepath.Join(r.dir, id+recordSuffix))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		var rec record
		if json.Unmarshal(text, &rec) != nil || checkName(rec.Name) != nil {
			// A power cut tore it, or it is a stop whose record has gone.
			if err := removeFile(filepath.Join(r.dir, entry.Name())); err != nil {
				return err
			}
		} else if "."+suffix == recordSuffix {
			r.adopt(r.newUnit(id, rec))
		}
	}
	return nil
}

func (r *Runner) adopt(u *unit) {
	r.adopted = append(r.adopted, u)
	if u.Gone && u.Outcome != nil {
		u.report(*u.Outcome)
		return
	}
	_, err := os.Stat(u.path + stopSuffix)
	u.stopping.Store(err == nil)
	u.adopted = true
	r.units = append(r.units, u)
}
