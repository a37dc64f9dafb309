package main

import (
	"errors"
	"strconv"
)

// A limit is a flag for a count. It refuses 0, which the server would take for the default.
type limit int

func (l *limit) String() string { return strconv.Itoa(int(*l)) }
func (l *limit) Type() string   { return "int" }

func (l *limit) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return errors.New("must be a whole number above 0")
	}
	*l = limit(n)
	return nil
}
