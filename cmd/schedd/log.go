package main

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/pflag"
)

// logOptions are the flags that a member and an agent have for their log.
type logOptions struct {
	format, levelName string
	level             slog.Level // set by check
}

func (o *logOptions) addTo(f *pflag.FlagSet) {
	f.StringVar(&o.format, "log-format", "text", "the `format` of the log: text or json")
	f.StringVar(&o.levelName, "log-level", "info", "the lowest `level` to log: debug, info, warn or error; debug has all of Raft's")
}

func (o *logOptions) check() error {
	switch {
	case o.format != "text" && o.format != "json":
		return fmt.Errorf("--log-format %q: want text or json", o.format)
	case o.level.UnmarshalText([]byte(o.levelName)) != nil:
		return fmt.Errorf("--log-level %q: want debug, info, warn or error", o.levelName)
	}
	return nil
}

func (o *logOptions) logger(w io.Writer) *slog.Logger {
	if o.format == "json" {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: o.level}))
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: o.level}))
}

// fatal says why the process exits.
func (o *logOptions) fatal(w io.Writer, err error) {
	if o.format == "json" {
		o.logger(w).Error("exiting", "error", err)
	} else {
		fmt.Fprintln(w, "schedd:", err)
	}
}
