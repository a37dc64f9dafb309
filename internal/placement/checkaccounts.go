package placement

import (
	"maps"

	"github.com/schedd-project/schedd/internal/placement/model"
)

// accountsAndLines is the part of State.Check for what namespaces use, and the order of their pods.
func (c *checker) accountsAndLines() {
	c.queue.refreshShares()
	lines := map[*line]*Account{}
	for a := range ascend(c.work, &c.accounts.byName, "") {
		want, pending := &Account{}, 0
		if lines[a.line] == nil {
			lines[a.line] = &Account{}
		}
		use := func(requests []model.Resource) {
			want.used.Add(requests, 1)
			lines[a.line].used.Add(requests, 1)
		}
		for _, p := range c.podsWhere(func(p *Pod) bool { return p.Namespace == a.Name }) {
			if c.expect(p.template.account == a, "pod %s has a dropped account", p.Name); p.Node == "" {
				pending++
			} else {
				use(p.Spec.Requests)
			}
		}
		for _, t := range c.tasks.Outgoing() {
			if t.Namespace == a.Name && !c.tasks.OnLostNode(t) {
				use(t.Spec.Requests)
			}
		}
		c.expect(maps.Equal(want.Used(), a.Used()) && pending == a.pending, "namespace %s has the wrong totals", a.Name)
		c.expect(a.Applied == c.catalog.Namespace(a.Name) && (a.Applied.weight() == 0) == (a.line == c.accounts.common), "namespace %s is in the wrong line", a.Name)
	}
	for l, want := range lines {
		c.expect(maps.Equal(want.Used(), (&Account{used: l.used}).Used()), "a line has the wrong totals")
		c.expect(!c.accounts.Weighted() || l.share == c.accounts.shareOfLine(l), "a line has the wrong share")
	}
	for _, list := range c.queue.lists.byKey {
		list.followShares(c.accounts)
		for i, s := range list.active {
			c.expect(s.index == i && s.turn == s.first.turn() && !s.before(list.active[(i-1)/2]), "the sections of a waitlist are out of order")
		}
	}
	taken := map[int]bool{}
	for _, p := range c.podsWhere(Pending.Has) {
		position := c.queue.Position(p)
		c.expect(!taken[position] && position >= 1 && position <= c.pods.PendingCount(), "pod %s has the position %d", p.Name, position)
		taken[position] = true
		listed, _ := c.queue.rollCall.byKey[stretchOf(p.template.account.line, c.queue.keyOf(p))].classes.Get(p.ID)
		c.expect(listed == p.class || listed == nil && p != p.class.pods[0], "the class of pod %s is not listed under it", p.Name)
		c.expect(listed == nil || p == p.class.pods[0], "the class of pod %s is listed twice", p.Name)
		c.expect(p != p.class.pods[0] || p.class.turn() == c.queue.TurnOf(p), "the class of pod %s has the wrong turn", p.Name)
	}
}
