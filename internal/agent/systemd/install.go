package systemd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/agent/work"
)

// Units that arrive with less than gatherGap between them are installed together, for up to
// gatherLimit. They share a reload, and systemd knows of a service's timer before the service would start.
const (
	gatherGap   = 300 * time.Millisecond
	gatherLimit = 3 * time.Second
)

func (l *loop) installAll(ctx context.Context) error {
	arrivals := slices.DeleteFunc(l.live(), func(u *unit) bool { return u.Installed != 0 || u.isLeaving() })
	if len(arrivals) == 0 || l.isBefore(min(arrivals[len(arrivals)-1].arrived.add(gatherGap), arrivals[0].arrived.add(gatherLimit))) {
		return nil
	}
	for _, u := range arrivals {
		if other := l.installed[u.Name]; other != nil && other.isLeaving() {
			u.report(work.Status{Phase: work.Starting, Message: "waits for the earlier " + u.Name + " to stop"})
			// It has not missed its turn, nor should it cut short the gathering of others.
			u.arrived = now()
			continue
		}
		l.manager.forget(u.Name)
		s, err := l.manager.state(ctx, u.Name)
		if err != nil && !isRefusal(err) {
			return err
		}
		if err == nil {
			err = l.install(u, s)
		}
		if err != nil {
			l.end(u, work.Status{Phase: work.Failed, Message: err.Error(), ExitCode: work.NotStarted, Failures: u.Failures + 1})
		}
	}
	return nil
}

func (l *loop) install(u *unit, s *state) error {
	if other := l.installed[u.Name]; other != nil {
		return fmt.Errorf("this node already runs a unit %s, for a pod of namespace %s; rename one, or keep them on different nodes", u.Name, other.Namespace)
	}
	if origin := l.foreignOrigin(u.Name, s); origin != "" {
		return fmt.Errorf("this node has a unit %s that its agent did not make (%s); rename yours, or remove that one", u.Name, origin)
	}
	u.Epoch, u.Installed = l.manager.epoch, now()
	if err := writeJSON(u.path+recordSuffix, u.record); err != nil {
		return fmt.Errorf("save the record of the unit: %w", err)
	}
	if err := cmp.Or(os.MkdirAll(l.host.unitDir, 0o755), writeFile(l.host.fileOf(u.Name), u.Text, 0o644, os.Link)); err != nil {
		return fmt.Errorf("write the unit's file: %w", err)
	}
	l.installed[u.Name], u.unloaded, l.stale = u, true, true
	return nil
}

// foreignOrigin says where the machine's own unit of a name comes from, or returns "" if it has none.
func (l *loop) foreignOrigin(name string, s *state) string {
	// systemd may not have read these yet.
	for _, dir := range l.manager.unitPath {
		for _, file := range []string{filepath.Join(dir, name), filepath.Join(dir, templateOf(name))} {
			if _, err := os.Lstat(file); err == nil {
				return file
			}
		}
	}
	isForeign := func(other string) bool { return l.installed[other] == nil }
	switch kind := path.Ext(name); {
	case s.file != "":
		return s.file
	case s.id != name:
		return "another name of " + s.id
	case s.generated:
		return "made at run time"
	case s.isIdle(), kind == ".device":
		// A device is there without a file, and is neither started nor stopped by one.
		return ""
	case kind == ".slice" && len(s.requiredBy) > 0 && !slices.ContainsFunc(s.requiredBy, isForeign):
		// systemd makes up a slice for a unit that names it.
		return ""
	}
	return "it is " + s.active
}

// reload has systemd read the files that have changed.
func (l *loop) reload(ctx context.Context) error {
	if !l.stale || l.isBefore(l.nextReload) {
		return nil
	}
	err := writeFile(l.host.fileOf(l.keeper), l.keeperText(), 0o644, os.Rename)
	if err == nil {
		if err = l.manager.ReloadContext(ctx); err == nil {
			_, err = l.manager.StartUnitContext(ctx, l.keeper, "ignore-dependencies", nil)
		}
		if err != nil && !isRefusal(err) {
			return err
		}
	}
	if err != nil {
		l.log.Warn("cannot have systemd read its units again", "error", err)
		l.nextReload = now().add(retryAfter)
		l.wakeAt(l.nextReload)
		for _, u := range l.installed {
			if u.unloaded {
				u.report(work.Status{Phase: work.Unready, Message: "systemd cannot read its units again: " + err.Error()})
			}
		}
		return nil
	}
	l.manager.forgetAll()
	l.stale = false
	for _, u := range l.installed {
		// What a unit waited for may have come.
		u.unloaded, u.nextTry = false, 0
	}
	l.runs.prune(l.live())
	l.wake.Raise()
	return nil
}

// keeperText is a target that refers to each unit, and starts none. systemd forgets an inactive
// unit that nothing refers to, and one that has finished would then look as if it had never run.
func (l *loop) keeperText() string {
	var text strings.Builder
	text.WriteString("[Unit]\nDescription=Units of the schedd agent\nDefaultDependencies=no\nIgnoreOnIsolate=yes\nRefuseManualStop=yes\n")
	for _, name := range slices.Sorted(maps.Keys(l.installed)) {
		fmt.Fprintf(&text, "After=%s\n", name)
	}
	return text.String()
}
