package main

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A shape is a kind of made-up log.
type shape struct {
	name string
	// nodes is the machine that it is meant for.
	nodes string
	// submission returns the jobs that one user submits at one time.
	submission func(d dice, m machine) []job
}

var shapes = []shape{
	// A few users sweep parameters with floods of small jobs, and the rest run one job at a time.
	{"floods", "32x32", func(d dice, m machine) []job {
		switch n := d.IntN(100); {
		case n < 8:
			return d.sweep(job{user: d.Int64N(4), nodes: 1, cpus: 1 << d.IntN(3), run: d.between(20*minute, 12*hour)}, int(d.between(20, 400)))
		case n < 80:
			return []job{d.job(m, 4+d.user(40), 1<<d.IntN(5), d.between(5*minute, day))}
		default:
			return []job{d.job(m, 4+d.user(40), 32<<d.IntN(3), d.between(hour, day))}
		}
	}},
	// Parallel jobs in powers of two, of which a few need the whole machine.
	{"parallel", "16x8", func(d dice, m machine) []job {
		size := 1 << min(d.IntN(8), d.IntN(8))
		return []job{d.job(m, d.user(50), size, d.between(minute, 6*hour))}
	}},
	// Nodes of eight devices: many short experiments on one, and long training on whole nodes.
	{"training", "40x8", func(d dice, m machine) []job {
		switch n := d.IntN(100); {
		case n < 75:
			return d.sweep(job{user: d.user(25), nodes: 1, cpus: 1 << d.IntN(2), run: d.between(2*minute, 8*hour)}, int(d.between(1, 16)))
		case n < 94:
			return []job{d.job(m, d.user(25), 4<<d.IntN(2), d.between(30*minute, 2*day))}
		default:
			return []job{d.job(m, d.user(25), 16<<d.IntN(4), d.between(2*hour, 3*day))}
		}
	}},
	// Unlike nodes, jobs of any size, and a tenth of them with no limit.
	{"uneven", "8x96,16x24,32x8", func(d dice, m machine) []job {
		size := d.between(1, 25)
		if d.IntN(25) == 0 {
			size = d.between(25, 200)
		}
		j := d.job(m, d.user(60), int(size), d.between(minute, 4*day))
		if d.IntN(10) == 0 {
			j.limit = 0
		}
		return []job{j}
	}},
}

// generate returns n jobs that arrive at random, and ask for a share of the machine's time.
func (s shape) generate(m machine, n int, load float64, seed uint64) []job {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	var jobs []job
	var arrivals []float64
	var clock, work float64
	for len(jobs) < n {
		clock += d.ExpFloat64()
		for _, j := range s.submission(d, m) {
			if j.number = int64(len(jobs) + 1); len(jobs) < n {
				jobs, arrivals = append(jobs, j), append(arrivals, clock)
				if m.fits(j) {
					work += float64(j.size()) * float64(j.run)
				}
			}
		}
	}
	span := work / load / float64(m.cpus())
	for i := range jobs {
		jobs[i].submit = int64(arrivals[i] / clock * span)
	}
	return jobs
}

type dice struct{ *rand.Rand }

// between makes each order of magnitude as likely as any other.
func (d dice) between(low, high float64) int64 { return int64(low * math.Pow(high/low, d.Float64())) }

// user makes a few of them busy, and most of them rare.
func (d dice) user(users float64) int64 { return d.between(1, users+1) }

// limit is a round figure, and up to ten times too long.
func (d dice) limit(run int64) int64 {
	round := []int64{15 * minute, hour, 4 * hour, 12 * hour, day, 2 * day, 4 * day, 7 * day, 14 * day}
	at, _ := slices.BinarySearch(round, d.between(float64(run), 10*float64(run)))
	return round[min(at, len(round)-1)]
}

func (d dice) job(m machine, user int64, processors int, run int64) job {
	j := job{user: user, run: run, limit: d.limit(run)}
	j.nodes, j.cpus = m.split(processors)
	return j
}

// sweep returns jobs that have one limit, and take from half to all of the model's time.
func (d dice) sweep(model job, n int) []job {
	model.limit = d.limit(model.run)
	jobs := slices.Repeat([]job{model}, n)
	for i := range jobs {
		jobs[i].run -= d.Int64N(model.run / 2)
	}
	return jobs
}
