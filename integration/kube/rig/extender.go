//go:build linux

package main

import (
	"encoding/json"
	"maps"
	"math"
	"net"
	"net/http"
	"slices"
	"sync"
)

// How the extender's refusals appear in the scheduler's message.
const (
	extenderReason    = "node(s) reached the extender"
	candidatesRefused = "no candidate node for preemption"
)

// extender is a scheduler extender. The scheduler offers it the nodes that passed every
// built-in filter; it notes them and refuses them all, so that no probe is ever bound.
// The scheduler then looks for victims on the other nodes, and the extender notes and
// refuses those candidates too, so that no pod is ever evicted.
type extender struct {
	url    string
	server http.Server

	mu sync.Mutex
	// By pod name, one entry per attempt.
	offers     map[string][][]string
	candidates map[string][]map[string]int32
}

func startExtender() (*extender, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	e := &extender{url: "http://" + listener.Addr().String(), offers: map[string][][]string{}, candidates: map[string][]map[string]int32{}}
	verbs := http.NewServeMux()
	verbs.HandleFunc("/filter", e.filter)
	verbs.HandleFunc("/preempt", e.preempt)
	e.server.Handler = verbs
	go func() { _ = e.server.Serve(listener) }() // returns when stop closes the server
	return e, nil
}

func (e *extender) stop() { e.server.Close() }

// config is the extender's entries in a KubeSchedulerConfiguration. There are two because
// one that is nodeCacheCapable gets only the uids of victims.
func (e *extender) config() []object {
	return []object{
		{"urlPrefix": e.url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "30s"},
		{"urlPrefix": e.url, "preemptVerb": "preempt", "httpTimeout": "30s"},
	}
}

func (e *extender) filter(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Pod       struct{ Metadata struct{ Name string } }
		NodeNames []string
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	slices.Sort(request.NodeNames)
	pod := request.Pod.Metadata.Name
	e.mu.Lock()
	e.offers[pod] = append(e.offers[pod], request.NodeNames)
	e.mu.Unlock()

	refused := object{}
	for _, node := range request.NodeNames {
		refused[node] = extenderReason
	}
	// A lost reply leaves the probe without a verdict, which readVerdict reports.
	_ = json.NewEncoder(w).Encode(object{"NodeNames": []string{}, "FailedAndUnresolvableNodes": refused})
}

func (e *extender) preempt(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Pod               struct{ Metadata struct{ Name string } }
		NodeNameToVictims map[string]struct {
			Pods []struct{ Spec struct{ Priority int32 } }
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// Which of equal pods are the victims varies from run to run. Their top priority does not.
	candidates := map[string]int32{}
	for node, victims := range request.NodeNameToVictims {
		candidates[node] = math.MinInt32
		for _, victim := range victims.Pods {
			candidates[node] = max(candidates[node], victim.Spec.Priority)
		}
	}
	pod := request.Pod.Metadata.Name
	e.mu.Lock()
	e.candidates[pod] = append(e.candidates[pod], candidates)
	e.mu.Unlock()
	_ = json.NewEncoder(w).Encode(object{"NodeNameToMetaVictims": object{}}) // as in filter
}

// proposed returns the candidates for a pod's preemption, and whether all attempts agreed.
func (e *extender) proposed(pod string) (candidates map[string]int32, agreed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	attempts := e.candidates[pod]
	if len(attempts) == 0 {
		return nil, true
	}
	return attempts[0], !slices.ContainsFunc(attempts, func(c map[string]int32) bool { return !maps.Equal(c, attempts[0]) })
}

// offered returns the nodes offered for a pod, and whether all attempts agreed.
func (e *extender) offered(pod string) (nodes []string, agreed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	offers := e.offers[pod]
	if len(offers) == 0 {
		return []string{}, true
	}
	return offers[0], !slices.ContainsFunc(offers, func(o []string) bool { return !slices.Equal(o, offers[0]) })
}
