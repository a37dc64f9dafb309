//go:build unix

package operations_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// fillTasks leaves tasks, moves, rollouts and jobs in states that nothing ends by itself.
func fillTasks(t *testing.T, c *client.Client) {
	apply(t, c, `
		profiles { name: "careful" budgets { pods: "app=shard" max_moving: "1" } }
		nodes { name: "t1" address: "t1.example" capacity { key: "slot" value: "1" } capacity { key: "disk" value: "1" } }
		nodes { name: "t2" capacity { key: "disk" value: "1" } }
		nodes { name: "lost" cordoned: true }`)
	fillOutgoingTasks(t, c)
	fillMoves(t, c)
	fillRollout(t, c)
	fillJobs(t, c)
	fillRun(t, c)
}

func report(t *testing.T, c *client.Client, want v1.Answer_Action, text string) {
	t.Helper()
	response, err := c.Report(harness.Context(t), parse(t, &v1.ReportRequest{}, text))
	must(t, err)
	if slices.ContainsFunc(response.Answers, func(a *v1.Answer) bool { return a.Action != want }) {
		t.Fatalf("%s got %v, want %v", text, response, want)
	}
}

func fillOutgoingTasks(t *testing.T, c *client.Client) {
	place(t, c, `
		pods { name: "victim" spec { requests { key: "slot" value: "1" } } }
		pods { name: "stranded" node: "lost" adopt: true }`)
	report(t, c, v1.Answer_ACTION_GO, `
		reports { name: "victim" state: STATE_READY message: "naïve ☃" ports { key: "http" value: 8080 } restarts: 2 sequence: 7 }
		reports { name: "stranded" state: STATE_UNREADY message: "no disk" }`)
	place(t, c, `pods { name: "heir" spec { requests { key: "slot" value: "1" } priority: 10 preempt: true } }`)
	report(t, c, v1.Answer_ACTION_WAIT, `reports { name: "heir" state: STATE_STARTING }`)
}

// fillMoves stores a move that waits for a budget, and one that waits for room and makes some for another pod.
func fillMoves(t *testing.T, c *client.Client) {
	const shard = `node: "t1" adopt: true spec {
		labels { key: "app" value: "shard" } profile: "careful" budgets { pods: "app=shard" max_unavailable: "50%" min_available: "1" }
	}`
	place(t, c, `
		pods { name: "shard-a" `+shard+` } pods { name: "shard-b" `+shard+` }
		pods { name: "blocked" node: "t1" adopt: true spec { requests { key: "disk" value: "1" } } }
		pods { name: "stopping" node: "t2" spec { requests { key: "disk" value: "1" } } }`)
	report(t, c, v1.Answer_ACTION_GO, `
		reports { name: "shard-a" state: STATE_READY } reports { name: "shard-b" state: STATE_READY } reports { name: "stopping" state: STATE_READY }`)
	_, err := c.Release(harness.Context(t), parse(t, &v1.ReleaseRequest{}, `pods { name: "stopping" }`))
	must(t, err)
	place(t, c, `pods { name: "next" spec { priority: 1 nodes: ".name=t1" requests { key: "disk" value: "1" } } }`)
	for _, text := range []string{
		`force: true keep: true moves { name: "shard-a" to: "t2" } moves { name: "shard-b" to: "t2" }`,
		`force: true ignore_budgets: true only_gains: true moves { name: "blocked" to: "t2" moved_for { name: "next" } }`,
	} {
		response, err := c.MovePods(harness.Context(t), parse(t, &v1.MovePodsRequest{}, text))
		if must(t, err); len(response.Waiting) != 1 {
			t.Fatalf("%s got %v, want one move stored", text, response)
		}
	}
}

// fillRun has a pod fail on both of its nodes, and so stay on the second.
func fillRun(t *testing.T, c *client.Client) {
	apply(t, c, `groups { name: "server" replicas: 1 spec { nodes: ".name in (t1,t2)" run {
		command: "./server" command: "a b" dir: "/srv" env { key: "MODE" value: "naïve ☃" } env_file: "/etc/server.env"
		ports { key: "http" value: 8080 } ports { key: "admin" value: 0 }
		ready { http { port: "http" path: "/healthz" } interval { seconds: 1 } timeout { seconds: 1 } failures: 2 }
		live { tcp { port: "admin" } }
		restart: OnFailure grace { seconds: 3 } exclusive: true stop_delay { seconds: 2 }
	} } }
	pods { name: "checked" spec { run { command: "true" ready { command: "true" } } } }`)
	const failing = `reports { name: "server-0" generation: %d state: STATE_UNREADY failing: true holder: "schedd/agent" }`
	report(t, c, v1.Answer_ACTION_GO, fmt.Sprintf(failing, 1))
	harness.Eventually(t, "a failing pod to move", func() error {
		got, err := c.GetPod(harness.Context(t), &v1.GetPodRequest{Name: "server-0"})
		if err == nil && got.Pod.Status.Generation == 1 {
			err = errors.New("it has not")
		}
		return err
	})
	report(t, c, v1.Answer_ACTION_GO, fmt.Sprintf(failing, 2))
}

// fillRollout has a version fail, and then the way back too.
func fillRollout(t *testing.T, c *client.Client) {
	const api = `groups {
		name: "api" replicas: 1 spec { nodes: ".name=t1" annotations { key: "image" value: %q } }
		rollout { max_unavailable: "0" max_surge: "1" overlap: true min_ready_time { nanos: 1000000 } deadline { seconds: 1 } on_failure: Rollback }
	}`
	apply(t, c, fmt.Sprintf(api, "good"))
	report(t, c, v1.Answer_ACTION_GO, `reports { name: "api-0" state: STATE_READY }`)
	apply(t, c, fmt.Sprintf(api, "broken"))
	harness.Eventually(t, "a rollback to stall", func() error {
		got, err := c.GetGroup(harness.Context(t), &v1.GetGroupRequest{Name: "api"})
		if err == nil && !got.Group.Status.Stalled {
			err = fmt.Errorf("the group has %v", got.Group.Status)
		}
		return err
	})
	_, err := c.SteerRollout(harness.Context(t), parse(t, &v1.SteerRolloutRequest{}, `group { name: "api" } action: ACTION_PAUSE`))
	must(t, err)
}

// fillJobs has both kinds: one counts in its group's record, and one keeps its tasks.
func fillJobs(t *testing.T, c *client.Client) {
	apply(t, c, `
		groups { name: "batch" replicas: 2 completions: 3 spec { nodes: ".name=t1" } }
		groups { name: "setup" each { count: 1 } completions: 1 spec { nodes: ".name=t1" } }`)
	setup, err := c.ListPods(harness.Context(t), &v1.ListPodsRequest{Selector: ".group=setup"})
	must(t, err)
	report(t, c, v1.Answer_ACTION_STOP, fmt.Sprintf(
		`reports { name: "batch-1" state: STATE_SUCCEEDED } reports { name: %q state: STATE_SUCCEEDED exit_code: 3 }`, setup.Pods[0].Name))
}

// awaitOverdue takes a minute. Without it a sample's tasks would change while a test reads them.
func awaitOverdue(t *testing.T, c *client.Client) {
	time.Sleep(time.Minute)
	harness.Eventually(t, "the stopping tasks to be overdue", func() error {
		if list := tasks(t, c); slices.ContainsFunc(list.Tasks, func(task *v1.Task) bool { return task.Stop && !task.Overdue }) {
			return fmt.Errorf("they are %v", list)
		}
		return nil
	})
}
