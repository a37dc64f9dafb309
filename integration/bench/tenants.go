//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	tenantProfile = "tenants"
	// mostOfOthers is how many pods of other tenants the limit lets a pod share a node with.
	mostOfOthers = 60
)

func tenantLimit() *v1.Profile {
	return &v1.Profile{Name: tenantProfile, Limits: []*v1.Limit{{Pods: "different(tenant)", Max: new(int32(mostOfOthers))}}}
}

// limitTenants adds a limit to the profile of running pods, which makes a rule for each tenant.
func (b *bench) limitTenants(ctx context.Context) error {
	pods, tenants := b.scaled(standardPods), b.scaled(1000)
	c, err := b.startCluster(ctx, makeNodes(b.scaled(1000)), 0)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.addTenants(ctx, &v1.Profile{Name: tenantProfile}, tenants, pods); err != nil {
		return err
	}
	for _, dryRun := range []bool{true, false} {
		what := fmt.Sprintf("a profile limits `different(tenant)` for %s pods of %s tenants", count(pods), count(tenants))
		if dryRun {
			what += ", in a dry run"
		}
		err := c.stall(ctx, what, c.oneRequest(func(ctx context.Context) error {
			response, err := c.Apply(ctx, &v1.ApplyRequest{Profiles: []*v1.Profile{tenantLimit()}, DryRun: dryRun})
			if err == nil && (len(response.Changes) != 1 || response.Changes[0].Action != v1.Change_ACTION_UPDATED) {
				err = fmt.Errorf("the profile was not updated: %v", response.Changes)
			}
			return err
		}))
		if err != nil {
			return err
		}
		stored, err := c.GetProfile(ctx, &v1.GetProfileRequest{Name: tenantProfile})
		if err != nil {
			return err
		}
		if limits := len(stored.Profile.Limits); (limits == 0) != dryRun {
			return fmt.Errorf("the profile has %d limits after %s", limits, what)
		}
	}
	return errors.Join(c.verify(ctx, 0), checkTenantLimit(c.ledger))
}

// labelUnderTenantLimit labels nodes whose pods are bound by that limit.
func (b *bench) labelUnderTenantLimit(ctx context.Context) error {
	nodes, pods, tenants := b.scaled(1000), b.scaled(standardPods), b.scaled(200)
	c, err := b.startCluster(ctx, makeNodes(nodes), 0)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.addTenants(ctx, tenantLimit(), tenants, pods); err != nil {
		return err
	}
	what := fmt.Sprintf("%s nodes get a label, with %s pods of %s tenants under a limit on `different(tenant)`", count(nodes), count(pods), count(tenants))
	if err := c.stallByLabel(ctx, what, nodes); err != nil {
		return err
	}
	return errors.Join(c.verify(ctx, 0), checkTenantLimit(c.ledger))
}

// addTenants applies a profile, and places pods of it that belong to each tenant in turn.
func (c *cluster) addTenants(ctx context.Context, profile *v1.Profile, tenants, pods int) error {
	if _, err := c.Apply(ctx, &v1.ApplyRequest{Profiles: []*v1.Profile{profile}}); err != nil {
		return err
	}
	return c.placeEach(ctx, pods, func(i int) *v1.Pod {
		return &v1.Pod{Name: fmt.Sprint("pod-", i), Spec: &v1.PodSpec{
			Labels:   map[string]string{"tenant": fmt.Sprint("tenant-", i%tenants)},
			Requests: map[string]string{"cpu": "500m", "memory": "1Gi"},
			Profile:  profile.Name,
		}}
	})
}

// checkTenantLimit counts for the profile's rule, which the checker does not see.
func checkTenantLimit(ledger map[string]placement) error {
	type share struct{ node, tenant string }
	all, own := map[string]int{}, map[share]int{}
	for _, p := range ledger {
		all[p.node]++
		own[share{p.node, p.spec.Labels["tenant"]}]++
	}
	for s, pods := range own {
		if others := all[s.node] - pods; others > mostOfOthers {
			return fmt.Errorf("%s shares %s with %d pods of other tenants", s.tenant, s.node, others)
		}
	}
	return nil
}
