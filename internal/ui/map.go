package ui

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/selector"
)

const (
	colours   = 10 // as many as theme.css has
	maxLevels = 4
	maxKeys   = 200 // offered as levels
)

// A clusterMap is the picture of the whole cluster.
type clusterMap struct {
	// Namespaces are the only ones whose pods are shown, if it is not null.
	Namespaces []string `json:"namespaces"`
	Keys       []string `json:"keys"` // the commonest node labels
	By         []string `json:"by"`
	Root       *domain  `json:"root"`
	Totals     totals   `json:"totals"`

	// Search is the text of the box. Found is null if that is blank or wrong, and then every pod matches.
	Search         string `json:"search"`
	SearchError    string `json:"searchError"`
	Found          *found `json:"found"`
	MatchedNodes   int    `json:"matchedNodes"` // those with a pod that matches
	MatchedPending int    `json:"matchedPending"`
	// Legend lists the largest families of the matching pods that are placed.
	Legend []legendEntry `json:"legend"`
}

// totals count the whole mirror, whatever is searched for.
type totals struct {
	Lost     int `json:"lost"`
	Cordoned int `json:"cordoned"` // and not draining
	Draining int `json:"draining"`
	Over     int `json:"over"`

	Placed   int `json:"placed"`
	Pending  int `json:"pending"`
	LostPods int `json:"lostPods"` // those on lost nodes
	Ready    int `json:"ready"`
	Unready  int `json:"unready"`

	Rolling int `json:"rolling"` // and not stalled
	Stalled int `json:"stalled"`
}

type legendEntry struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Selector  string `json:"selector"`
	Pods      int    `json:"pods"`
	Lost      int    `json:"lost"` // those of Pods on lost nodes
}

// A domain is the nodes of its parent that share the value of a label, or lack it.
type domain struct {
	Key       string    `json:"key"`
	Value     string    `json:"value"`
	Unlabeled bool      `json:"unlabeled"`
	Selector  string    `json:"selector"` // for exactly its nodes
	Nodes     int       `json:"nodes"`
	Pods      int       `json:"pods"`
	Matched   int       `json:"matched"`
	Domains   []*domain `json:"domains,omitempty"`
	Tiles     []*tile   `json:"tiles,omitempty"` // at the lowest level
}

// A tile is one node. There are thousands, so it leaves out what it can.
type tile struct {
	nodeState
	Matched int  `json:"matched"`
	Found   bool `json:"found,omitempty"` // the node itself matches
	// Load is the percentage in use of Resource, the one that is fullest. If no
	// declared resource is in use, it compares Pods with the most on any node.
	Resource string  `json:"resource,omitempty"`
	Load     float64 `json:"load"`
	// Slices divide the load of the matching pods. Each is an index into the legend,
	// or its length for the other families, and a percentage of the node.
	Slices [][2]float64 `json:"slices,omitempty"`

	labels map[string]string
}

func (d *dashboard) drawMap(ctx context.Context, query url.Values) (*clusterMap, error) {
	by := slices.DeleteFunc(strings.Split(query.Get("by"), ","), func(key string) bool { return key == "" })
	if len(by) > maxLevels {
		return nil, status.Errorf(codes.InvalidArgument, "nodes can be divided by at most %d labels", maxLevels)
	}
	for _, key := range by {
		if err := selector.CheckKey(key); err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "nodes cannot be divided by that label: %v", err)
		}
	}
	c := &clusterMap{Namespaces: d.Namespaces, By: by, Search: query.Get("selector")}
	s, err := d.parseSearch(ctx, c.Search)
	if err != nil {
		c.SearchError = err.Error()
	}
	tiles := d.mirror.draw(c, s)
	nodesWith := map[string]int{}
	for _, t := range tiles {
		for key := range t.labels {
			nodesWith[key]++
		}
	}
	c.Keys = first(slices.SortedFunc(maps.Keys(nodesWith), func(a, b string) int {
		return cmp.Or(nodesWith[b]-nodesWith[a], cmp.Compare(a, b))
	}), maxKeys)
	if !query.Has("by") {
		for _, spellings := range d.Levels {
			if key := slices.MaxFunc(spellings, func(a, b string) int { return nodesWith[a] - nodesWith[b] }); nodesWith[key] > 0 {
				c.By = append(c.By, key)
			}
		}
	}
	c.Root = &domain{}
	c.Root.divide(tiles, c.By)
	return c, nil
}

// draw returns a tile for each node, by name, and fills in c's legend, counts and finds.
func (m *mirror) draw(c *clusterMap, s *search) []*tile {
	m.mu.RLock()
	defer m.mu.RUnlock()
	matching, sizes := m.matchingPods(s), map[family]int{}
	if !s.blank() {
		c.Found = m.find(s, matching, anything, fewFound)
	}
	c.Totals.Pending, c.MatchedPending = len(m.podsOn[""]), len(matching[""])
	delete(matching, "")
	for _, matched := range matching {
		for _, p := range matched {
			sizes[p.family()]++
		}
	}
	colourOf, most := c.chooseColours(sizes), 0
	for _, n := range m.nodes {
		most = max(most, m.podCount(n))
	}

	var tiles []*tile
	for _, name := range slices.SortedFunc(maps.Keys(m.nodes), object.CompareNames) {
		t := m.drawNode(m.nodes[name], matching[name], colourOf, most)
		t.Found = s.matchesNode(m.nodes[name])
		tiles = append(tiles, t)
		c.Totals.addNode(t.nodeState, len(m.podsOn[name]))
		if t.Lost {
			for _, p := range matching[name] {
				if i, listed := colourOf[p.family()]; listed {
					c.Legend[i].Lost++
				}
			}
		}
		if t.Matched > 0 {
			c.MatchedNodes++
		}
	}
	for _, g := range m.groups {
		if g.status.GetStalled() {
			c.Totals.Stalled++
		} else if g.status.GetRolling() {
			c.Totals.Rolling++
		}
	}
	return tiles
}

// addNode counts a node and those of its pods that the mirror has.
func (t *totals) addNode(n nodeState, pods int) {
	t.Placed, t.Ready, t.Unready = t.Placed+pods, t.Ready+n.ready, t.Unready+n.Unready
	if n.Lost {
		t.Lost, t.LostPods = t.Lost+1, t.LostPods+pods
	}
	if n.Draining {
		t.Draining++
	} else if n.Cordoned {
		t.Cordoned++
	}
	if len(n.Over) > 0 {
		t.Over++
	}
}

// chooseColours puts the largest families into the legend, and returns their places.
func (c *clusterMap) chooseColours(sizes map[family]int) map[family]int {
	delete(sizes, family{})
	largest := first(slices.SortedFunc(maps.Keys(sizes), func(a, b family) int {
		return cmp.Or(sizes[b]-sizes[a], cmp.Compare(a.value, b.value), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.key, b.key))
	}), colours)
	c.Legend = []legendEntry{}
	places := map[family]int{}
	for i, f := range largest {
		places[f] = i
		c.Legend = append(c.Legend, legendEntry{Namespace: f.namespace, Name: f.value, Selector: f.selector(), Pods: sizes[f]})
	}
	return places
}

func (m *mirror) drawNode(n *node, matching []*pod, colourOf map[family]int, mostPods int) *tile {
	state, used := m.stateOf(n)
	t := &tile{nodeState: state, Matched: len(matching), labels: n.GetLabels()}
	var load float64
	for resource, capacity := range n.capacity {
		if share := used[resource] / capacity; capacity > 0 && (share > load || share == load && resource < t.Resource) {
			load, t.Resource = share, resource
		}
	}
	shareOf := func(p *pod) float64 { return p.takes(t.Resource) / n.capacity[t.Resource] }
	if t.Resource == "" && t.Pods > 0 {
		load, shareOf = float64(t.Pods)/float64(mostPods), func(*pod) float64 { return 1 / float64(mostPods) }
	}
	t.Load = percent(load)

	var (
		shares  [colours + 1]float64
		present [colours + 1]bool // even a pod that requests nothing is drawn
	)
	for _, p := range matching {
		colour, ok := colourOf[p.family()]
		if !ok {
			colour = len(colourOf)
		}
		shares[colour], present[colour] = shares[colour]+shareOf(p), true
	}
	for colour, share := range shares {
		if present[colour] {
			t.Slices = append(t.Slices, [2]float64{float64(colour), percent(share)})
		}
	}
	return t
}

func percent(share float64) float64 { return math.Round(share*1000) / 10 }

// divide gives d the tiles, in subdomains by each key in turn.
func (d *domain) divide(tiles []*tile, keys []string) {
	d.Nodes = len(tiles)
	for _, t := range tiles {
		d.Pods, d.Matched = d.Pods+t.Pods, d.Matched+t.Matched
	}
	if len(keys) == 0 {
		d.Tiles = tiles
		return
	}
	key, byValue := keys[0], map[string][]*tile{}
	var unlabeled []*tile
	for _, t := range tiles {
		if value, ok := t.labels[key]; ok {
			byValue[value] = append(byValue[value], t)
		} else {
			unlabeled = append(unlabeled, t)
		}
	}
	add := func(part *domain, members []*tile) {
		if d.Selector != "" {
			part.Selector = d.Selector + "," + part.Selector
		}
		part.divide(members, keys[1:])
		d.Domains = append(d.Domains, part)
	}
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		add(&domain{Key: key, Value: value, Selector: equals(key, value)}, byValue[value])
	}
	if len(unlabeled) > 0 {
		add(&domain{Key: key, Unlabeled: true, Selector: "!" + key}, unlabeled)
	}
}
