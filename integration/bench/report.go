//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// A report is what the command prints.
type report struct {
	rows   []row
	shaped [][2]string // each awkward shape and its time
	notes  []string
	// checked counts the placements that passed the checker.
	checked int
}

type row struct {
	measure, schedd, against, ratio, target, verdict string
}

func (r row) String() string {
	return "| " + strings.Join([]string{r.measure, r.schedd, r.against, r.ratio, r.target, r.verdict}, " | ") + " |"
}

// A target bounds a ratio. The zero target is none.
type target struct{ atLeast, atMost float64 }

// compare adds a row that holds a ratio to a target.
func (r *report) compare(measure, schedd, against string, ratio float64, t target) {
	added := row{measure: measure, schedd: schedd, against: against, ratio: number(ratio) + "×"}
	// A side that did nothing beats no target.
	measured := ratio > 0 && !math.IsInf(ratio, 0)
	switch {
	case t.atLeast > 0:
		added.target, added.verdict = fmt.Sprintf("≥ %g×", t.atLeast), verdict(measured && ratio >= t.atLeast)
	case t.atMost > 0:
		added.target, added.verdict = fmt.Sprintf("≤ %g×", t.atMost), verdict(measured && ratio <= t.atMost)
	}
	r.rows = append(r.rows, added)
}

// judge adds a row whose target is no ratio.
func (r *report) judge(measure, schedd, target string, met bool) {
	r.rows = append(r.rows, row{measure: measure, schedd: schedd, target: target, verdict: verdict(met)})
}

// state adds a row that is compared with nothing.
func (r *report) state(measure, schedd string) {
	r.rows = append(r.rows, row{measure: measure, schedd: schedd})
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

func (r *report) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *report) print(w io.Writer) {
	if len(r.rows) > 0 {
		fmt.Fprint(w, "| measure | schedd | against | ratio | target | result |\n|---|--:|--:|--:|--:|---|\n")
		for _, row := range r.rows {
			fmt.Fprintln(w, row)
		}
		fmt.Fprintln(w)
	}
	if len(r.shaped) > 0 {
		fmt.Fprint(w, "| awkward shape | one request |\n|---|--:|\n")
		for _, shape := range r.shaped {
			fmt.Fprintf(w, "| %s | %s |\n", shape[0], shape[1])
		}
		fmt.Fprintln(w)
	}
	for _, note := range r.notes {
		fmt.Fprintln(w, "-", note)
	}
	if r.checked > 0 {
		fmt.Fprintf(w, "- The checker passed %s placements.\n", count(r.checked))
	}
}

// number rounds to three significant digits.
func number(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	if rounded >= 1000 && !math.IsInf(rounded, 0) {
		return count(int(rounded))
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func perSecond(rate float64) string { return number(rate) + "/s" }

func duration(seconds float64) string {
	switch {
	case seconds >= 1:
		return number(seconds) + " s"
	case seconds >= 1e-3:
		return number(seconds*1e3) + " ms"
	default:
		return number(seconds*1e6) + " µs"
	}
}

func size(bytes float64) string {
	if bytes >= 1e9 {
		return number(bytes/1e9) + " GB"
	}
	return number(bytes/1e6) + " MB"
}

func machine() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // not every processor has a name there
	if found := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); found != nil {
		model = string(found[1])
	}
	description := fmt.Sprintf("%d cores (%s)", runtime.NumCPU(), model)
	if memory, err := procBytes("/proc/meminfo", "MemTotal"); err == nil {
		description += " and " + size(memory)
	}
	return description + ", with " + runtime.Version()
}
