package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
)

// figures say how good a schedule is. Waits are in hours.
type figures struct {
	// use is the share of the machine that was busy from the first submission to the last. After
	// that the machine only empties, for as long as the longest job happens to take.
	use float64
	// user is the median over users of their mean wait, and large the mean wait of large jobs.
	mean, user, large, worst float64
}

// measure calls a job large if it has at least so many CPUs.
func (s schedule) measure(m machine, jobs []job, large int) (f figures) {
	first, last := jobs[0].submit, jobs[len(jobs)-1].submit
	var all, ofLarge []float64
	byUser := map[int64][]float64{}
	var busy float64
	for i, j := range jobs {
		stay := s[i][0]
		busy += float64(j.size()) * float64(min(stay.to, last)-min(stay.from, last))
		wait := float64(stay.from-j.submit) / hour
		all, byUser[j.user] = append(all, wait), append(byUser[j.user], wait)
		if j.size() >= large {
			ofLarge = append(ofLarge, wait)
		}
	}
	var userMeans []float64
	for waits := range maps.Values(byUser) {
		userMeans = append(userMeans, mean(waits))
	}
	return figures{
		use:  busy / float64(m.cpus()) / float64(max(1, last-first)),
		mean: mean(all), user: median(userMeans), large: mean(ofLarge), worst: slices.Max(all),
	}
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(max(1, len(values)))
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// printTable gives each later policy's figures also as ratios to the first's.
func printTable(w io.Writer, policies []policy, results []figures) {
	fmt.Fprint(w, "| policy | use | mean wait | typical user | large jobs | worst |\n|---|--:|--:|--:|--:|--:|\n")
	for i, f := range results {
		ratio := func(value, first float64, digits int) string {
			if i == 0 || first == 0 {
				return ""
			}
			return fmt.Sprintf(" (%.*f×)", digits, value/first)
		}
		wait := func(value, first float64) string { return fmt.Sprintf("%.2f h%s", value, ratio(value, first, 2)) }
		first := results[0]
		fmt.Fprintf(w, "| %s | %.1f%%%s | %s | %s | %s | %s |\n", policies[i].name, 100*f.use, ratio(f.use, first.use, 3),
			wait(f.mean, first.mean), wait(f.user, first.user), wait(f.large, first.large), wait(f.worst, first.worst))
	}
}
