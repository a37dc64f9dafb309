// Package duration reads the lengths of time that flags take, in schedd and in schedctl.
package duration

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Day is the longest unit.
const Day = 24 * time.Hour

// Parse is time.ParseDuration that also reads whole days, such as 2d.
func Parse(text string) (time.Duration, error) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseInt(number, 10, 17) // with a bit more, a Duration could overflow
		return time.Duration(days) * Day, err
	}
	return time.ParseDuration(text)
}

// AddFlag adds a flag that Parse reads. What d holds is its default.
func AddFlag(set *pflag.FlagSet, d *time.Duration, name, usage string) {
	set.Var((*value)(d), name, usage)
}

type value time.Duration

func (d *value) Type() string { return "duration" }

func (d *value) String() string {
	if *d == 0 {
		return "0" // which the help does not show as a default
	}
	if length := time.Duration(*d); length%Day == 0 {
		return strconv.Itoa(int(length/Day)) + "d"
	}
	return time.Duration(*d).String()
}

func (d *value) Set(text string) error {
	parsed, err := Parse(text)
	if err != nil {
		return err
	}
	*d = value(parsed)
	return nil
}
