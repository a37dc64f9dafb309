package main

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The fields of the Standard Workload Format that matter here, counted from 1 as it does.
const (
	numberField     = 1
	submitField     = 2
	runField        = 4
	processorsField = 5
	limitField      = 9
	userField       = 12
	standardFields  = 18
	// requestField is an extension, which has what the job asked of Torque.
	requestField = 21
)

const (
	maxLineBytes = 16 << 20
	// maxNumber keeps sums and products of fields far from overflowing.
	maxNumber = 1 << 32
)

// readLog returns the jobs of a plain or gzipped log in order of submission, and how many it
// left out because they never ran.
func readLog(path string, m machine) (jobs []job, neverRan int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	text, err := uncompressed(bufio.NewReader(file))
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", path, err)
	}
	err = eachLine(path, text, func(fields []string) error {
		j, ran, err := parseJob(fields, m)
		if ran {
			jobs = append(jobs, j)
		} else {
			neverRan++
		}
		return err
	})
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(a.submit, b.submit) })
	return jobs, neverRan, err
}

func uncompressed(r *bufio.Reader) (io.Reader, error) {
	if magic, _ := r.Peek(2); string(magic) == "\x1f\x8b" {
		return gzip.NewReader(r)
	}
	return r, nil
}

// eachLine hands out the fields of every line that has any before its comment.
func eachLine(path string, r io.Reader, use func(fields []string) error) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	number := 1
	// A read that fails leaves half a line, whose faults would hide the cause.
	for ; lines.Scan() && lines.Err() == nil; number++ {
		text, _, _ := strings.Cut(lines.Text(), ";")
		if fields := strings.Fields(text); len(fields) > 0 {
			if err := use(fields); err != nil {
				return fmt.Errorf("%s:%d: %w", path, number, err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s:%d: %w", path, number, err)
	}
	return nil
}

func parseJob(fields []string, m machine) (j job, ran bool, err error) {
	if len(fields) < standardFields {
		return j, false, fmt.Errorf("the line has %d fields, and a job has at least %d; start a comment with ;", len(fields), standardFields)
	}
	number := func(field int, meaning string) int64 {
		n, bad := strconv.ParseInt(fields[field-1], 10, 64)
		if err == nil && (bad != nil || n > maxNumber) {
			err = fmt.Errorf("field %d, the %s, is %.40q; write a whole number up to %d, or -1 if it is unknown", field, meaning, fields[field-1], int64(maxNumber))
		}
		return n
	}
	j = job{
		number: number(numberField, "job's number"), submit: number(submitField, "submit time"), run: number(runField, "run time"),
		limit: number(limitField, "time limit"), user: number(userField, "user"),
	}
	processors := int(number(processorsField, "number of processors"))
	if err == nil && j.submit < 0 {
		err = errors.New("the submit time is unknown, and a replay needs it; remove the line")
	}
	if err != nil || j.run < 0 || processors < 1 {
		return j, false, err
	}
	j.run = max(j.run, 1)
	// The job would be cut short by a limit that it overran, so that is raised.
	if j.limit <= 0 || max(j.limit, j.run) > maxLimit {
		j.limit = 0
	} else {
		j.limit = max(j.limit, j.run)
	}
	if j.nodes = requestedNodes(fields, processors); j.nodes > 0 {
		j.cpus = processors / j.nodes
	} else {
		j.nodes, j.cpus = m.split(processors)
	}
	return j, true, nil
}

var torqueRequest = regexp.MustCompile(`^(\d{1,6}):(?:.*?:)??ppn=(\d{1,6})\b`)

// requestedNodes returns 0 unless the line has a request that accounts for its processors.
func requestedNodes(fields []string, processors int) int {
	if len(fields) < requestField {
		return 0
	}
	found := torqueRequest.FindStringSubmatch(fields[requestField-1])
	if found == nil {
		return 0
	}
	nodes, _ := strconv.Atoi(found[1]) // the pattern lets only numbers through
	cpus, _ := strconv.Atoi(found[2])
	if nodes*cpus != processors {
		return 0
	}
	return nodes
}
