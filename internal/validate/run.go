package validate

import (
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/taskenv"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Limits on a spec's run.
const (
	// Linux starts no program with an argument, or a NAME=value, of 128 KiB. It counts the closing NUL.
	maxArgumentBytes = 128<<10 - 1
	maxPathBytes     = 4095
	maxRunBytes      = 256 << 10
	maxArguments     = 4096
	maxVariables     = 1024
	maxCheckFailures = 1000
	minCheckTime     = 100 * time.Millisecond
	maxRunTime       = 24 * time.Hour
)

// PortVariable returns the name of the variable in which a command finds the number of a port.
func PortVariable(port string) string {
	return "PORT_" + strings.ToUpper(strings.ReplaceAll(port, "-", "_"))
}

func run(f Field, r *v1.Run) {
	if size := proto.Size(r); size > maxRunBytes {
		f.Fail("has %d bytes; the most is %d, so put long scripts and data in files on the node", size, maxRunBytes)
		return
	}
	if command(f.Field("command"), r.GetCommand()); len(r.GetCommand()) == 0 {
		f.Field("command").Fail("is required: give the program and its arguments, as in [./server, --port, 80]")
	}
	absolutePath(f.Field("dir"), r.GetDir())
	absolutePath(f.Field("envFile"), r.GetEnvFile())
	variables(f.Field("env"), r.GetEnv(), runPorts(f.Field("ports"), r.GetPorts()))
	check(f.Field("ready"), r.GetReady(), r.GetPorts())
	check(f.Field("live"), r.GetLive(), r.GetPorts())
	if v1.Run_Restart_name[int32(r.GetRestart())] == "" {
		f.Field("restart").Fail("must be Always, OnFailure or Never")
	}
	runTime(f.Field("grace"), r.GetGrace(), 0)
	runTime(f.Field("stopDelay"), r.GetStopDelay(), 0)
}

// runInGroup refuses the settings of a group that its spec's run contradicts.
func runInGroup(f Field, g *v1.Group) {
	r, rollout := g.GetSpec().GetRun(), f.Field("rollout")
	if r.GetRestart() == v1.Run_Always && g.Completions != nil {
		f.Field("spec").Field("run").Field("restart").Fail("is Always, so no pod would ever count towards completions; use OnFailure or Never")
	}
	if !r.GetExclusive() {
		return
	}
	const forbids = "and spec.run.exclusive forbids that; remove one of them"
	surge, _ := quantity.ParsePortion(g.GetRollout().GetMaxSurge())
	if surge.Set() && !surge.None() {
		rollout.Field("maxSurge").Fail("starts a new task before the old one stops, " + forbids)
	}
	if g.GetRollout().GetOverlap() {
		rollout.Field("overlap").Fail("lets a new task run beside the old one, " + forbids)
	}
	if unavailable, _ := quantity.ParsePortion(g.GetRollout().GetMaxUnavailable()); unavailable.None() {
		rollout.Field("maxUnavailable").Fail("is 0, and with spec.run.exclusive a pod must stop to be updated; set it to 1 or more")
	}
}

func command(f Field, words []string) {
	if len(words) > maxArguments {
		f.atMost(len(words), maxArguments, "words")
		return
	}
	if len(words) > 0 && words[0] == "" {
		f.Index(0).Fail("is empty; the first word names the program")
	}
	for i, word := range words {
		systemText(f.Index(i), word, maxArgumentBytes)
	}
}

// systemText checks text that goes to the kernel, which takes a NUL for its end.
func systemText(f Field, text string, mostBytes int) {
	if f.atMost(len(text), mostBytes, "bytes"); strings.Contains(text, "\x00") {
		f.Fail("contains a NUL, which no program can be given; remove it, or encode the text")
	}
}

func absolutePath(f Field, path string) {
	if systemText(f, path, maxPathBytes); path != "" && path[0] != '/' {
		f.Fail("%.80q is not an absolute path; give one on the node that begins with /", path)
	}
}

// runPorts returns the name of each port by that of its variable.
func runPorts(f Field, ports map[string]int32) map[string]string {
	if len(ports) > maxPorts {
		f.atMost(len(ports), maxPorts, "ports")
		return nil
	}
	byVariable, byNumber := map[string]string{}, map[int32]string{}
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		entry, number, variable := f.Key(name), ports[name], PortVariable(name)
		portName(entry, name)
		if number < 0 || number > math.MaxUint16 {
			entry.Fail("is %d; give a port from 1 to 65535, or 0 for any free one", number)
		}
		if other, taken := byVariable[variable]; taken {
			entry.Fail("would be in $%s, and so would port %q; rename one of them", variable, other)
		}
		if other, taken := byNumber[number]; taken && number != 0 {
			entry.Fail("is %d, and so is port %q; give each its own number, or 0 for any free one", number, other)
		}
		byVariable[variable], byNumber[number] = name, name
	}
	return byVariable
}

func variables(f Field, env, portOf map[string]string) {
	if len(env) > maxVariables {
		f.atMost(len(env), maxVariables, "variables")
		return
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entry := f.Key(name)
		switch port, isPort := portOf[name]; {
		case name == "":
			entry.Fail("a variable needs a name; write NAME: value")
		case strings.Contains(name, "="):
			entry.Fail("a variable's name cannot contain =; write NAME: value")
		case slices.Contains(taskenv.OfAgent, name):
			entry.Fail("is set by the agent; use another name")
		case isPort:
			entry.Fail("is set by the agent to the number of port %q; use another name, or give that port a number", port)
		}
		systemText(entry, name+"="+env[name], maxArgumentBytes)
	}
}

func check(f Field, c *v1.Check, ports map[string]int32) {
	if c == nil {
		return
	}
	var kinds []string
	if http := c.GetHttp(); http != nil {
		kinds = append(kinds, "http")
		checkedPort(f.Field("http").Field("port"), http.GetPort(), ports)
		requestPath(f.Field("http").Field("path"), http.GetPath())
	}
	if tcp := c.GetTcp(); tcp != nil {
		kinds = append(kinds, "tcp")
		checkedPort(f.Field("tcp").Field("port"), tcp.GetPort(), ports)
	}
	if len(c.GetCommand()) > 0 {
		kinds = append(kinds, "command")
		command(f.Field("command"), c.GetCommand())
	}
	switch {
	case kinds == nil:
		f.Fail("tests nothing; give it one of http, tcp and command, or leave it out")
	case len(kinds) > 1:
		f.Fail("has %s; keep one of them", strings.Join(kinds, " and "))
	}
	runTime(f.Field("interval"), c.GetInterval(), minCheckTime)
	runTime(f.Field("timeout"), c.GetTimeout(), minCheckTime)
	if n := c.GetFailures(); n < 0 || n > maxCheckFailures {
		f.Field("failures").Fail("is %d; give 1 to %d, or leave it out for 3", n, maxCheckFailures)
	}
}

func checkedPort(f Field, name string, ports map[string]int32) {
	if _, known := ports[name]; known {
		return
	}
	fix := "add one to run.ports, as in {http: 8080}, and give its name here"
	if len(ports) > 0 {
		fix = "give one of the names in run.ports: " + strings.Join(slices.Sorted(maps.Keys(ports)), ", ")
	}
	if name == "" {
		f.Fail("is required; %.300s", fix)
	} else {
		f.Fail("%.80q is not the name of a port; %.300s", name, fix)
	}
}

func requestPath(f Field, path string) {
	if path == "" {
		return
	}
	// The library takes a space or # for part of the path or query, and a URL does not.
	switch _, err := url.ParseRequestURI(path); {
	case path[0] != '/':
		f.Fail("%.80q must begin with /, as in /healthz", path)
	case err != nil || strings.ContainsAny(path, " #"):
		f.Fail("%.80q cannot be sent in a request; write a space, #, %% or a control character as %%20, %%23, %%25 and so on", path)
	}
	f.atMost(len(path), maxPathBytes, "bytes")
}

func runTime(f Field, d *durationpb.Duration, least time.Duration) {
	if d != nil && (!d.IsValid() || d.AsDuration() < least || d.AsDuration() > maxRunTime) {
		f.Fail("must be between %v and 24h; leave it out for the default", least)
	}
}
