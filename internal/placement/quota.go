package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Overrun is a quota that some requests would pass.
type Overrun struct {
	Quota model.Resource
	// Used is without the Request.
	Used    quantity.Sum
	Request quantity.Amount
}

// HasQuota reports whether anything limits the account.
func (a *Account) HasQuota() bool { return len(a.quota) > 0 }

// left returns how much of one of its quotas the account has not used. That is negative if the quota was lowered.
func (a *Account) left(quota model.Resource) quantity.Amount {
	return quota.Amount - a.used.Of(quota.Name).Amount()
}

// takes reports whether the quotas leave room for some requests.
func (a *Account) takes(requests []model.Resource) bool {
	return !slices.ContainsFunc(a.quota, func(quota model.Resource) bool {
		return model.AmountOf(requests, quota.Name) > max(0, a.left(quota))
	})
}

// addQuotas gives the decision a check, which refuses every node, for each quota that the pod would pass. What it
// has already it may keep, so that a namespace whose quota was lowered can still be drained and updated.
func (d *decision) addQuotas(a *Account, has []model.Resource) {
	for _, quota := range a.quota {
		request := model.AmountOf(d.pod.Spec.Requests, quota.Name)
		if request > a.left(quota) && request > model.AmountOf(has, quota.Name) {
			d.checks = append(d.checks, check{kind: v1.Cause_KIND_QUOTA, owner: v1.Cause_OWNER_NAMESPACE, overrun: &Overrun{quota, a.used.Of(quota.Name), request}})
		}
	}
}

// OverrunBy returns the first quota that some pending pods would pass together, and its namespace, or nil.
func (x *AccountIndex) OverrunBy(pods []*Pod) (overrun *Overrun, namespace string) {
	x.work.addVisits(len(pods))
	requests := map[*Account]*model.Totals{}
	var accounts []*Account
	for _, p := range pods {
		if a := p.template.account; a.quota != nil {
			if requests[a] == nil {
				requests[a], accounts = new(model.Totals), append(accounts, a)
			}
			requests[a].Add(p.Spec.Requests, 1)
		}
	}
	for _, a := range accounts {
		for _, quota := range a.quota {
			if request := requests[a].Of(quota.Name).Amount(); request > max(0, a.left(quota)) {
				return &Overrun{quota, a.used.Of(quota.Name), request}, a.Name
			}
		}
	}
	return nil, ""
}

// WatchQuotas is for changes that are made first and judged afterwards. What it returns finds the first
// quota that a namespace has passed since, or passed by more. It is told what the account counts twice.
func (x *AccountIndex) WatchQuotas(namespace string) (overrun func(twice model.Totals) *Overrun) {
	a := x.Of(namespace)
	before := slices.Clone(a.used)
	return func(twice model.Totals) *Overrun {
		for _, quota := range a.quota {
			was, is := before.Of(quota.Name), a.used.Of(quota.Name).Plus(twice.Of(quota.Name).Negated()).Amount()
			if is > max(was.Amount(), quota.Amount) {
				return &Overrun{quota, was, is - was.Amount()}
			}
		}
		return nil
	}
}
