package flags

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// ParseDuration is time.ParseDuration that also reads whole days, such as 2d.
func ParseDuration(text string) (time.Duration, error) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseInt(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

// AddDuration adds a flag that ParseDuration reads. What d holds is its default.
func AddDuration(set *pflag.FlagSet, d *time.Duration, name, usage string) {
	set.Var((*longDuration)(d), name, usage)
}

type longDuration time.Duration

func (d *longDuration) Type() string { return "duration" }

func (d *longDuration) String() string {
	if *d == 0 {
		return "0" // which the help does not show as a default
	}
	return time.Duration(*d).String()
}

func (d *longDuration) Set(text string) error {
	parsed, err := ParseDuration(text)
	if err != nil {
		return err
	}
	*d = longDuration(parsed)
	return nil
}
