package render

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// fewHeldNodes is how many of the nodes of a hold are named.
const fewHeldNodes = 3

func namespaceTable(namespaces []*v1.Namespace) *output.Table {
	// An older member gives no figures, which is not to say that they are 0.
	withFigures := slices.ContainsFunc(namespaces, func(n *v1.Namespace) bool {
		return len(n.Quota) > 0 || len(n.GetStatus().GetUsed()) > 0 || n.GetStatus().GetPending() > 0
	})
	t := output.NewTable("NAME", "LABELS", "USED/QUOTA", "WEIGHT", "MAX PRIORITY", "SHARE", "PENDING")
	for _, n := range object.ByName(namespaces) {
		used, share, pending := "", "", ""
		if withFigures {
			used, share, pending = orNone(useOfQuota(n)), percent(n.GetStatus().GetShare()), fmt.Sprint(n.GetStatus().GetPending())
		}
		t.Add(n.Name, orNone(object.FormatPairs(n.Labels)), used, ifSet(n.Weight), ifSet(n.MaxPriority), share, pending)
	}
	return t
}

// useOfQuota reads like "cpu=12,gpu=8/16", with a ! after each use that is above its quota.
func useOfQuota(n *v1.Namespace) string {
	used, cells := n.GetStatus().GetUsed(), map[string]string{}
	maps.Copy(cells, used)
	maps.Copy(cells, n.Quota)
	for name, text := range cells {
		taken, inBytes := amountOf(used[name]), countsBytes(name, text)
		cells[name] = humanAmount(taken, inBytes)
		if quota, bounded := n.Quota[name]; bounded {
			if cells[name] += "/" + humanAmount(amountOf(quota), inBytes); taken > amountOf(quota) {
				cells[name] += "!"
			}
		}
	}
	return object.FormatPairs(cells)
}

func percent(share float64) string {
	if 0 < share && share < 0.01 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

func ifSet(n *int32) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}

// Standing reads like "2nd in line, holds room on n1, starts by TIME". It is "" if q says nothing.
func Standing(q *v1.QueueStatus) string {
	var parts []string
	if q.GetPosition() > 0 {
		parts = append(parts, ordinal(q.Position)+" in line")
	}
	if held := heldRoom(q); held != "" {
		parts = append(parts, held)
	}
	if left := time.Until(q.GetFirmTime().AsTime()); left > 0 {
		parts = append(parts, "open to its own priority for "+roughly(left)+" more")
	}
	return strings.Join(parts, ", ")
}

// roughly rounds up to minutes, or from two hours on, to hours.
func roughly(d time.Duration) string {
	if d > 2*time.Hour {
		return fmt.Sprintf("%.0fh", math.Ceil(d.Hours()))
	}
	return fmt.Sprintf("%.0fm", math.Ceil(d.Minutes()))
}

func heldRoom(q *v1.QueueStatus) string {
	if len(q.GetHeldNodes()) == 0 {
		return ""
	}
	nodes := q.HeldNodes[:min(len(q.HeldNodes), fewHeldNodes)]
	text := "holds room on " + strings.Join(nodes, ", ")
	if more := int(q.HeldNodeCount) - len(nodes); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	if q.StartTime != nil {
		text += ", starts by " + timeIfSet(q.StartTime)
	}
	return text
}

func ordinal(n int32) string {
	suffix := "th"
	if last := n % 10; 1 <= last && last <= 3 && n/10%10 != 1 {
		suffix = []string{"st", "nd", "rd"}[last-1]
	}
	return fmt.Sprint(n, suffix)
}

func timeIfSet(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}
