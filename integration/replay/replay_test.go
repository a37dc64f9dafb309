package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/testing/testrun"
)

func command(t *testing.T, args ...string) (string, error) {
	t.Helper()
	o, err := parseOptions(args)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = run(t.Context(), o, &out)
	return out.String(), err
}

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func smallLogGzipped(t *testing.T) []byte {
	t.Helper()
	plain, err := os.ReadFile("testdata/small.swf")
	if err != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(plain); err != nil || w.Close() != nil {
		t.Fatal("cannot compress the log")
	}
	return packed.Bytes()
}

func TestWhenEachPolicyStartsEachJob(t *testing.T) {
	m := machine{1, 4}
	jobs, _, err := readLog("testdata/small.swf", m)
	if err != nil {
		t.Fatal(err)
	}
	jobs = jobs[:7]
	want := map[string][]int64{
		"age":           {0, 0, 45_000, 10_000, 15_000, 20_000, 100_000},
		"hold":          {0, 0, 20_000, 30_000, 30_000, 35_000, 100_000},
		"backfill":      {0, 0, 20_000, 10_000, 30_000, 15_000, 100_000},
		"fair":          {0, 0, 46_000, 11_000, 16_000, 10_000, 100_000},
		"fair-backfill": {0, 0, 20_000, 11_000, 30_000, 10_000, 100_000},
	}
	for _, p := range policies {
		s, err := replay(t.Context(), m, jobs, p)
		if err == nil {
			err = s.verify(m, jobs)
		}
		if err != nil {
			t.Fatalf("%s: %v", p.name, err)
		}
		var starts []int64
		for _, stays := range s {
			starts = append(starts, stays[0].from)
		}
		if !slices.Equal(starts, want[p.name]) {
			t.Errorf("%s: the jobs start at %v, want %v", p.name, starts, want[p.name])
		}
	}
}

// The waits are 44,000, 8,000, 12,000 and 16,000 s, and the work is 172,000 of 500,000 CPU seconds.
func TestTheTable(t *testing.T) {
	const want = `| policy | use | mean wait | typical user | large jobs | worst |
|---|--:|--:|--:|--:|--:|
| age | 34.4% | 3.17 h | 2.22 h | 12.22 h | 12.22 h |
| age | 34.4% (1.000×) | 3.17 h (1.00×) | 2.22 h (1.00×) | 12.22 h (1.00×) | 12.22 h (1.00×) |

7 jobs over 1.2 days, on 2 nodes with 5 CPUs; 1 that never ran and 1 that cannot fit are left out.
Each ran once, and no node was overfull.
`
	plain, err := os.ReadFile("testdata/small.swf")
	if err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{
		{"-log", "testdata/small.swf", "-nodes", "1x4,1x1"},
		{"-log", write(t, append([]byte("\ufeff"), plain...)), "-nodes", "1x4,1x1"},
		{"-log", write(t, smallLogGzipped(t)), "-machines", "testdata/small.machines", "-fraction", "0.6"},
	} {
		if got, err := command(t, append(args, "-large", "4", "-policies", "age,age")...); err != nil || got != want {
			t.Errorf("%q: got %v and\n%s", args, err, got)
		}
	}
}

func TestMadeUpLogsReplayRightAndAlike(t *testing.T) {
	testrun.SkipIfReduced(t)
	for _, s := range shapes {
		play := func(seed string) string {
			table, err := command(t, "-synthetic", s.name, "-jobs", "200", "-fraction", "0.25", "-load", "1.5", "-seed", seed)
			if err != nil {
				t.Fatalf("%s: %v", s.name, err)
			}
			return table
		}
		if first, again, other := play("1"), play("1"), play("2"); first != again || first == other {
			t.Errorf("%s: the seeds 1, 1 and 2 give\n%s\n%s\n%s", s.name, first, again, other)
		}
	}
}

func TestBadInputIsExplained(t *testing.T) {
	const good = "1 0 -1 10 2 -1 -1 2 10 -1 1 1 1 -1 -1 -1 -1 -1\n"
	log := func(text string) string { return "-nodes 1x4 -log " + write(t, []byte(text)) }
	packed := smallLogGzipped(t)
	for args, want := range map[string]string{
		log("; comment\n" + good + "2 5 -1\n"):                           "input:3: the line has 3 fields",
		log(good + strings.Replace(good, " 10 ", " ten ", 1)):            `input:2: field 4, the run time, is "ten"`,
		log(strings.Replace(good, " 2 ", " 99999999999 ", 1)):            "input:1: field 5, the number of processors",
		log(strings.Replace(good, " 0 ", " -1 ", 1)):                     "input:1: the submit time is unknown",
		log(string(packed[:len(packed)-20])):                             "unexpected EOF",
		log("; nothing\n"):                                               "no job to replay",
		"-log testdata/small.swf -machines " + write(t, []byte("0 a 2")): "input:1: a line needs",
		"-log testdata/small.swf -nodes 4":                               `-nodes: "4": the CPUs of a node`,
		"-log testdata/small.swf -nodes 999999x4":                        "at most 100000 nodes",
		"-log testdata/small.swf -nodes 1x4 -fraction 0.1":               "has no node",
		"-log testdata/small.swf":                                        "either -nodes or -machines",
		"-synthetic floods -policies age,best":                           `there is no "best"`,
		"-synthetic flood":                                               "choose from floods",
		"-synthetic floods -load NaN":                                    "-load",
	} {
		if _, err := command(t, strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestAJobWithNoRequestIsSplitEvenly(t *testing.T) {
	m := machine{4, 4, 4, 16}
	for processors, want := range map[int][2]int{3: {1, 3}, 16: {1, 16}, 17: {1, 17}} {
		if nodes, cpus := m.split(processors); [2]int{nodes, cpus} != want {
			t.Errorf("%d: got %d nodes of %d CPUs, want %v", processors, nodes, cpus, want)
		}
	}
	if nodes, cpus := (machine{8, 8, 8, 8}).split(20); nodes != 3 || cpus != 7 {
		t.Errorf("got %d nodes of %d CPUs, want 3 of 7", nodes, cpus)
	}
}

func TestAWrongScheduleIsCaught(t *testing.T) {
	m, jobs := machine{4, 4}, []job{{submit: 5, run: 10, nodes: 2, cpus: 2}, {submit: 5, run: 10, nodes: 1, cpus: 3}}
	first, second := []stay{{0, 5, 15}, {1, 5, 15}}, []stay{{0, 15, 25}}
	if err := (schedule{first, second}).verify(m, jobs); err != nil {
		t.Error(err)
	}
	for want, s := range map[string]schedule{
		"given a node 0 times":   {first, nil},
		"given a node 2 times":   {first, {{0, 15, 25}, {0, 25, 35}}},
		"was submitted at 5":     {{{0, 4, 14}, {1, 4, 14}}, second},
		"started in parts":       {{{0, 5, 15}, {1, 6, 16}}, second},
		"ran for 9 s":            {first, {{0, 15, 24}}},
		"two pods on":            {{{0, 5, 15}, {0, 5, 15}}, second},
		"5 of its 4 CPUs in use": {first, {{0, 14, 24}}},
	} {
		if err := s.verify(m, jobs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
