//go:build linux

package main

import (
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"sync"
)

// extenderReason is how the extender's refusals appear in the scheduler's message.
const extenderReason = "node(s) reached the extender"

// extender is a scheduler extender. The scheduler offers it the nodes that passed every
// built-in filter; it notes them and refuses them all, so that no probe is ever bound.
type extender struct {
	url    string
	server http.Server

	mu     sync.Mutex
	offers map[string][][]string // by pod name, one entry per attempt
}

func startExtender() (*extender, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	e := &extender{url: "http://" + listener.Addr().String(), offers: map[string][][]string{}}
	e.server.Handler = http.HandlerFunc(e.filter)
	go func() { _ = e.server.Serve(listener) }() // returns when stop closes the server
	return e, nil
}

func (e *extender) stop() { e.server.Close() }

// config is the extender's entry in a KubeSchedulerConfiguration.
func (e *extender) config() object {
	return object{"urlPrefix": e.url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "30s"}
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
