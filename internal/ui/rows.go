package ui

import (
	"net/url"
	"slices"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// maxRows is how many rows a list has, unless the page asks for another number.
	maxRows = 100
	// mostRows is the most that it can ask for.
	mostRows = 5000
)

// rows are the first of some number of things.
type rows[T any] struct {
	Rows  []T `json:"rows"` // never nil, so that the page gets an array
	Total int `json:"total"`
}

func firstRows[T any](items []T, n int) rows[T] { return rows[T]{first(items, n), len(items)} }

// first returns at most n items, and never nil.
func first[T any](items []T, n int) []T { return append([]T{}, items[:min(n, len(items))]...) }

// showRows puts each row in the form that the page gets.
func showRows[T, Shown any](r rows[T], show func(T) Shown) rows[Shown] {
	shown := rows[Shown]{make([]Shown, len(r.Rows)), r.Total}
	for i, row := range r.Rows {
		shown.Rows[i] = show(row)
	}
	return shown
}

// add counts an item, and keeps it if it is among the first n. That spares sorting every pod of a cluster.
func (r *rows[T]) add(item T, n int, compare func(a, b T) int) {
	if r.Total++; len(r.Rows) == n && compare(item, r.Rows[n-1]) >= 0 {
		return
	}
	i, _ := slices.BinarySearchFunc(r.Rows, item, compare)
	r.Rows = slices.Insert(r.Rows[:min(len(r.Rows), n-1)], i, item)
}

// rowsWanted reads the parameter `rows`.
func rowsWanted(query url.Values) (int, error) {
	if !query.Has("rows") {
		return maxRows, nil
	}
	n, err := strconv.Atoi(query.Get("rows"))
	if err != nil || n < 1 || n > mostRows {
		return 0, status.Errorf(codes.InvalidArgument, "rows must be a number from 1 to %d", mostRows)
	}
	return n, nil
}
