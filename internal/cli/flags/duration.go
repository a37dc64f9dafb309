package flags

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ParseDuration is time.ParseDuration that also reads whole days, such as 2d.
func ParseDuration(text string) (time.Duration, error) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseInt(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

// longDuration is the value of a flag that may be given in days.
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
		return errors.New("want a duration such as 90s, 1h or 2d")
	}
	*d = longDuration(parsed)
	return nil
}
