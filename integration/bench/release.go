//go:build linux

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/schedd-project/schedd/integration/harness"
)

// A build is a directory that holds a schedd and a schedctl.
type build struct{ name, dir string }

func (b build) program(name string) string { return filepath.Join(b.dir, name) }

// today is the build of this checkout.
func (b *bench) today() build { return build{name: "today", dir: b.dir} }

// sides returns today's build, and then the earlier one if there is one to compare with.
func (b *bench) sides() []build {
	if b.earlier.dir == "" {
		return []build{b.today()}
	}
	return []build{b.today(), b.earlier}
}

// buildRelease makes the last release the earlier build, if some row needs one.
func (b *bench) buildRelease() error {
	if b.alone || b.earlier.dir != "" || !slices.ContainsFunc(b.parts, func(p part) bool { return p.withEarlier }) {
		return nil
	}
	b.earlier = build{name: "the release", dir: filepath.Join(b.dir, "release")}
	if err := harness.BuildReleased(b.earlier.dir); err != nil {
		return fmt.Errorf("%w\nName a directory with its programs by -earlier, or measure without peers by -alone", err)
	}
	return nil
}

// startSides starts a cluster of each side. The caller must close them.
func (b *bench) startSides(ctx context.Context, start func(context.Context, build) (*cluster, error)) (clusters []*cluster, err error) {
	for _, side := range b.sides() {
		c, err := start(ctx, side)
		if err != nil {
			closeAll(clusters)
			return nil, fmt.Errorf("%s: %w", side.name, err)
		}
		clusters = append(clusters, c)
	}
	return clusters, nil
}

func closeAll(clusters []*cluster) {
	for _, c := range clusters {
		c.close()
	}
}

// compareSides adds a row for figures that are in the order of sides. The ratio is today's
// over the earlier build's. Without that build it only states today's.
func (b *bench) compareSides(measure string, figures []float64, format func(float64) string, t target) {
	if len(figures) == 1 {
		b.state(measure, format(figures[0]))
		return
	}
	b.compare(measure, format(figures[0]), b.earlier.name+" "+format(figures[1]), figures[0]/figures[1], t)
}
