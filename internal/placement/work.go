package placement

// Work counts what a state has computed, and can stop a computation that goes too far.
// Every index charges it for its own loops, so no caller needs to. It only grows.
type Work struct {
	steps, visits int
	// built is the part of visits that went into caches which outlast a rollback.
	built int
	// stoppedAt is the visits when building was last stopped, or 0.
	stoppedAt int
	// The limit in force, and the counts when it began.
	limit                   Limit
	visitsBefore, builtFrom int
}

// In the time of a step, this many pods or nodes can be looked at, or a decision made over
// this many nodes.
const visitsPerStep, nodesPerStep = 100, 8192

// What other work costs, in visits.
const (
	wordsPerVisit    = 8
	visitsPerCount   = 2  // changing one count
	visitsPerLookup  = 4  // finding an object by its name
	visitsPerChange  = 40 // storing or removing an object
	visitsPerBinding = 50 // binding a template's rules, and again for each rule
)

// SearchSteps counts steps of about one decision each. What a call adds does not depend
// on the caches, so a search that is bounded by it gives the same answer on every member.
func (w *Work) SearchSteps() int { return w.steps }

// Visits counts all work, building caches included, in looks at a pod or node. It
// depends on the caches, so it may share time out or give up, but must never pick a node.
func (w *Work) Visits() int { return w.steps*visitsPerStep + w.visits }

// Built counts the visits that went into counters and the like. Work that is undone and
// repeated need not make them again.
func (w *Work) Built() int { return w.built }

func (w *Work) addSteps(n int) { w.steps += n }

// addScan charges as steps a look at n pods or nodes, for an n that no cache changes.
func (w *Work) addScan(n int) { w.steps += n / visitsPerStep }

func (w *Work) addVisits(n int) { w.visits += n }

// Charge adds visits for a loop that the state does not see. That must change nothing, since
// it may be stopped here.
func (w *Work) Charge(visits int) { w.visitOrStop(visits) }

// A Limit is how far a computation may go. Zero in a field is no limit.
type Limit struct {
	Visits int
	// Building is for the visits that Built counts. It gives way while they are the
	// smaller part, since stopping would then waste more than it saves.
	Building int
}

// An Outcome is how a computation with a limit ended.
type Outcome int

// The outcomes.
const (
	Finished Outcome = iota
	OutOfVisits
	OutOfBuilding
)

// Within runs f, and stops it if it goes past a limit. It stops only before a decision, a
// change or the building of a cache, or in a search of pods, and so leaves every index
// whole. The changes that f has made stay, for the caller to roll back.
//
// What f does is not held against a limit that was already in force.
func (w *Work) Within(limit Limit, f func()) (outcome Outcome) {
	outer := *w
	w.limit, w.visitsBefore, w.builtFrom = limit, w.Visits(), w.built
	returned := false
	defer func() {
		w.limit = outer.limit
		w.visitsBefore, w.builtFrom = outer.visitsBefore+w.Visits()-outer.Visits(), outer.builtFrom+w.built-outer.built
		if !returned {
			switch stop := recover().(type) {
			case Outcome:
				outcome = stop
			case nil: // the goroutine is exiting
			default:
				panic(stop)
			}
		}
	}()
	f()
	returned = true
	return Finished
}

// stopIfOver returns to Within if its visits have run out. No index may be half changed.
func (w *Work) stopIfOver() {
	if w.limit.Visits > 0 && w.Visits()-w.visitsBefore > w.limit.Visits {
		panic(OutOfVisits)
	}
}

// visitOrStop is addVisits for a loop that changes nothing.
func (w *Work) visitOrStop(n int) {
	w.visits += n
	w.stopIfOver()
}

// build runs what fills a cache, unless a limit says to stop first.
func (w *Work) build(fill func()) {
	w.stopIfOver()
	if built := w.built - w.builtFrom; w.limit.Building > 0 && built > max(w.limit.Building, w.Visits()-w.visitsBefore-built) {
		w.stoppedAt = w.Visits()
		panic(OutOfBuilding)
	}
	w.countAsBuilt(fill)
}

func (w *Work) countAsBuilt(fill func()) {
	built, start := w.built, w.Visits()
	fill()
	w.built = built + w.Visits() - start
}
