package cli

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// allocation returns a summary such as "cpu=2.5/8,memory=1.5Gi/32Gi", with a !
// after each resource of which the node has given out more than it has. Adopted
// pods may use a resource that the node does not declare.
func allocation(node *v1.Node) (summary string, overcommitted bool) {
	used := map[string]string{}
	maps.Copy(used, node.GetStatus().GetAllocated())
	if _, declared := node.Capacity[quantity.Pods]; declared && used[quantity.Pods] == "" {
		used[quantity.Pods] = itoa(node.GetStatus().GetPods())
	}
	shares := map[string]string{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(used)), maps.Keys(node.Capacity)) {
		taken, total := amountOf(used[name]), amountOf(node.Capacity[name])
		inBytes := strings.HasSuffix(node.Capacity[name], "i") || name == "memory" || strings.HasSuffix(name, "storage")
		shares[name] = humanAmount(taken, inBytes) + "/" + humanAmount(total, inBytes)
		if taken > total {
			shares[name], overcommitted = shares[name]+"!", true
		}
	}
	return joinPairs(shares), overcommitted
}

// amountOf reads a quantity that the server has printed, or "" for none.
func amountOf(text string) quantity.Amount {
	amount, err := quantity.Parse(text)
	if err != nil && text != "" {
		return quantity.Max // only a sum can be out of range
	}
	return amount
}

// humanAmount rounds a large amount to one decimal of its largest unit.
func humanAmount(amount quantity.Amount, inBytes bool) string {
	value := float64(amount) / float64(quantity.One)
	base, least, units := 1000.0, 100_000.0, []string{"k", "M", "G", "T", "P"}
	if inBytes {
		base, least, units = 1024, 1024, []string{"Ki", "Mi", "Gi", "Ti", "Pi"}
	}
	if value < least {
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	unit := ""
	for ; value >= base && len(units) > 0; units = units[1:] {
		value, unit = value/base, units[0]
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + unit
}
