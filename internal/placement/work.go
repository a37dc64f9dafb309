package placement

// Work counts what a state has computed. The indexes and decisions charge it as they
// go, and callers bound a request by reading it before and after. It only grows.
type Work struct{ steps, visits int }

// In the time of a step, this many pods or nodes can be looked at, or a decision made over
// this many bitset words of nodes.
const visitsPerStep, wordsPerStep = 100, 128

// SearchSteps counts steps of about one decision each. What a call adds does not depend
// on the caches, so a search that is bounded by it gives the same answer on every member.
func (w *Work) SearchSteps() int { return w.steps }

// Visits counts all work, building caches included, in looks at a pod or node. It
// depends on the caches, so it may share time out or give up, but must never pick a node.
func (w *Work) Visits() int { return w.steps*visitsPerStep + w.visits }

func (w *Work) addSteps(n int) { w.steps += n }

// addScan charges as steps a look at n pods or nodes, for an n that no cache changes.
func (w *Work) addScan(n int) { w.steps += n / visitsPerStep }

func (w *Work) addVisits(n int) { w.visits += n }
