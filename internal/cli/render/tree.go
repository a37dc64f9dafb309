package render

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/selector"
)

// A Topology is how pods are spread over domains. It is also the -o json of the command.
type Topology struct {
	By      []string  `json:"by" yaml:"by"`
	Nodes   int       `json:"nodes" yaml:"nodes"`
	Pods    int       `json:"pods" yaml:"pods"`
	Pending int       `json:"pending" yaml:"pending"`
	Domains []*Domain `json:"domains" yaml:"domains"`
}

// A Domain is the nodes of its parent that share the value of a label. At the
// lowest level it is one node, with the key .name.
type Domain struct {
	Key       string    `json:"key" yaml:"key"`
	Value     string    `json:"value" yaml:"value"`
	Unlabeled bool      `json:"unlabeled" yaml:"unlabeled"`
	Nodes     int       `json:"nodes" yaml:"nodes"`
	Cordoned  int       `json:"cordoned" yaml:"cordoned"`
	Lost      int       `json:"lost" yaml:"lost"`
	Pods      int       `json:"pods" yaml:"pods"`
	Domains   []*Domain `json:"domains" yaml:"domains"`
}

const (
	treeLines = 70 // what a tree may take without --all
	barWidth  = 30
)

// A treeShape says how much of a topology is drawn.
type treeShape struct {
	depth    int // levels
	children int // at the last level, the most domains under one parent; the rest are summed up
}

// fitTree returns the most detailed shape that stays within treeLines. Whole
// levels of domains say more than samples of nodes, so the nodes go first.
func fitTree(t *Topology, all bool) treeShape {
	whole := treeShape{depth: len(t.By) + 1, children: math.MaxInt}
	if all || whole.lines(t.Domains, 0) <= treeLines {
		return whole
	}
	for depth := max(1, len(t.By)); ; depth-- {
		for children := treeLines; children >= 4; children-- {
			if s := (treeShape{depth, children}); s.lines(t.Domains, 0) <= treeLines {
				return s
			}
		}
	}
}

func (s treeShape) lines(domains []*Domain, level int) int {
	if level == s.depth {
		return 0
	}
	shown, rest := s.choose(domains, level)
	n := len(shown) + min(1, len(rest))
	for _, d := range shown {
		n += s.lines(d.Domains, level+1)
	}
	return n
}

// choose keeps the fullest and emptiest of too many domains, and the unlabeled.
func (s treeShape) choose(domains []*Domain, level int) (shown, rest []*Domain) {
	if level < s.depth-1 || len(domains) <= s.children {
		return domains, nil
	}
	const most = 10 // once some must go, a long sample says no more than a short one
	byPods := slices.SortedStableFunc(slices.Values(domains), func(x, y *Domain) int { return y.Pods - x.Pods })
	keep := min(most, s.children-1)
	fullest, emptiest := byPods[:keep-keep/3], byPods[len(byPods)-keep/3:]
	for _, d := range byPods {
		if d.Unlabeled || slices.Contains(fullest, d) || slices.Contains(emptiest, d) {
			shown = append(shown, d)
		} else {
			rest = append(rest, d)
		}
	}
	return shown, rest
}

// Tree draws a topology. Unless all is set, a large one is abridged.
func Tree(out *output.Printer, t *Topology, all bool) {
	if t.Nodes == 0 {
		out.Notef("No nodes found.")
		return
	}
	shape := fitTree(t, all)
	fullest := make([]int, len(t.By)+1)
	findFullest(t.Domains, fullest)

	rows := output.NewTable("DOMAIN", "NODES", "PODS", "")
	rows.Add("cluster", fmt.Sprint(t.Nodes), fmt.Sprint(t.Pods), "")
	abridged := shape.depth <= len(t.By)
	var draw func(domains []*Domain, level int, indent string)
	draw = func(domains []*Domain, level int, indent string) {
		if level == shape.depth {
			return
		}
		shown, rest := shape.choose(domains, level)
		for i, d := range shown {
			branch, below := "├─ ", "│  "
			if i == len(shown)-1 && len(rest) == 0 {
				branch, below = "└─ ", "   "
			}
			nodes := fmt.Sprint(d.Nodes)
			if d.Key == selector.Name {
				nodes = ""
			}
			rows.Add(indent+branch+d.title(), nodes, fmt.Sprint(d.Pods), bar(d.Pods, fullest[level]))
			draw(d.Domains, level+1, indent+below)
		}
		if len(rest) > 0 {
			abridged = true
			rows.Add(summaryRow(indent+"└─ ", rest)...)
		}
	}
	draw(t.Domains, 0, "")
	out.PrintTable(rows)

	if t.Pending > 0 {
		out.Linef("")
		out.Linef("Not counted: %s.", output.Count(t.Pending, "pending pod"))
	}
	if abridged {
		out.Notef("Abridged: --all shows every domain and node, and --nodes SELECTOR a part of the cluster.")
	}
}

// findFullest records the most pods that a domain holds at each level.
func findFullest(domains []*Domain, fullest []int) {
	for _, d := range domains {
		fullest[0] = max(fullest[0], d.Pods)
		findFullest(d.Domains, fullest[1:])
	}
}

func (d *Domain) title() string {
	title := d.Key + "=" + selector.Quote(d.Value)
	switch {
	case d.Key == selector.Name:
		title = d.Value
	case d.Unlabeled:
		title = "(no " + d.Key + ")"
	}
	var troubles []string
	add := func(nodes int, trouble string) {
		if nodes == d.Nodes {
			troubles = append(troubles, trouble)
		} else if nodes > 0 {
			troubles = append(troubles, fmt.Sprint(nodes)+" "+trouble)
		}
	}
	add(d.Lost, "lost")
	add(d.Cordoned, "cordoned")
	if len(troubles) > 0 {
		title += " (" + strings.Join(troubles, ", ") + ")"
	}
	return title
}

// summaryRow stands for domains, which are sorted from the fullest down.
func summaryRow(branch string, domains []*Domain) []string {
	nodes, pods := 0, 0
	for _, d := range domains {
		nodes, pods = nodes+d.Nodes, pods+d.Pods
	}
	most, least := domains[0].Pods, domains[len(domains)-1].Pods
	each := output.Count(most, "pod") + " each"
	if least < most {
		each = fmt.Sprint(least) + " to " + each
	}
	return []string{fmt.Sprintf("%s… %d more", branch, len(domains)), fmt.Sprint(nodes), fmt.Sprint(pods), each}
}

// bar draws a cell for each pod, or fewer if the level's fullest would not fit.
func bar(pods, fullest int) string {
	if fullest > barWidth && pods > 0 {
		pods = max(1, (pods*barWidth+fullest/2)/fullest)
	}
	return strings.Repeat("█", pods)
}
