// Package placement holds the cluster's state and chooses a node for one pod.
//
// Every rule is a counter: matching pods per topology domain, kept current as
// pods come and go. A decision combines counters and node bitsets and never
// visits pods. It depends only on the state and the pod: nothing here does I/O,
// reads a clock, starts a goroutine or lets map order reach a result.
//
// The state changes in two ways only. A Tx makes tentative changes, turns them
// into facts and is rolled back, unless those are the next to be committed; Apply and
// Load take facts that are.
// Neither validates: that is the caller's job.
//
// A State is made of parts. Each owns its fields, and calls only parts above it
// in this list:
//
//	Work           how much has been computed, and where to stop
//	Catalog        namespaces, profiles, groups and whether the cluster is paused
//	NodeIndex      nodes by name, label, taint, domain, free room and load
//	AccountIndex   what each namespace uses, its quota, and the line in which its pods wait
//	templateIndex  what replicas share: a spec and its bound rules
//	PodIndex       pods by name and label
//	MemberIndex    a group's pods, names and domains
//	ruleIndex      counters, and the guards by which placed pods bind later ones
//	HoldIndex      the room that is held for waiting pods
//	Queue          pending pods in classes, and those in lists by what they wait for
//	indexer        takes one change to all of the above
//	Scheduler      decisions: filter, rank, pick
//
// Package model compiles the specs that go in. Finding no node is a result and
// not an error, and package explain puts such a result into words.
//
// Nothing here is safe for concurrent use, not even reading, which fills caches.
package placement
