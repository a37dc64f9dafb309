package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// pagedCluster answers lists from given pages, and fails where a page is nil.
type pagedCluster struct {
	grpc.ClientConnInterface
	pods  [][]*v1.Pod
	tasks [][]*v1.Task
}

var errPage = errors.New("the page is lost")

// pageAt takes the length of a token for the number of its page.
func pageAt[O proto.Message](pages [][]O, token string) (page []O, next string, err error) {
	if len(pages) == 0 {
		return nil, "", nil
	}
	if page = pages[len(token)]; page == nil {
		return nil, "", errPage
	}
	if len(token)+1 < len(pages) {
		next = token + "x"
	}
	return page, next, nil
}

func (c pagedCluster) Invoke(_ context.Context, _ string, request, reply any, _ ...grpc.CallOption) (err error) {
	token := request.(interface{ GetPageToken() string }).GetPageToken()
	switch r := reply.(type) {
	case *v1.ListPodsResponse:
		r.Pods, r.NextPageToken, err = pageAt(c.pods, token)
	case *v1.ListTasksResponse:
		r.Tasks, r.NextPageToken, err = pageAt(c.tasks, token)
	}
	return err
}

// get returns what the command prints to both streams.
func (c pagedCluster) get(t *testing.T, format output.Format, args ...string) (string, error) {
	t.Helper()
	var printed strings.Builder
	out := output.New(&printed, &printed)
	out.Format = format
	conn := session.New(out, nil, nil)
	conn.UseLocal(c)
	cmd := newGet(conn)
	cmd.SetArgs(args)
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	err := errors.Join(cmd.ExecuteContext(t.Context()), out.Flush())
	return printed.String(), err
}

func listedPod(name, node, reason string) *v1.Pod {
	return &v1.Pod{Namespace: "default", Name: name, Status: &v1.PodStatus{Node: node, Reason: reason, Generation: 1}}
}

func listedTask(name, node string) *v1.Task {
	return &v1.Task{Namespace: "default", Name: name, Node: node, State: v1.Task_STATE_READY, Uid: "5", Generation: 1}
}

func TestTablesAreSortedAndAlignedAcrossPages(t *testing.T) {
	old := listedTask("p2", "n0")
	old.Outgoing, old.Overdue = true, true
	c := pagedCluster{
		pods: [][]*v1.Pod{
			{listedPod("p1", "n1", ""), listedPod("p10", "", "no room")}, {},
			{listedPod("p2", "a-long-name", ""), listedPod("p9", "", "no room")},
		},
		tasks: [][]*v1.Task{{listedTask("p1", "n1"), listedTask("p11", "n1")}, {old, listedTask("p2", "a-long-name")}},
	}
	const note = "warning: 1 task overdue to stop, such as p2 on n0. If its work is gone: schedctl report p2 stopped --uid 5 --generation 1\n"
	expect := func(kind, want string) {
		t.Helper()
		if got, err := c.get(t, output.Text, kind); err != nil || got != want[1:] {
			t.Errorf("got %v and\n%swant%s", err, got, want)
		}
	}
	expect("pods", `
NAME   STATUS    NODE          TASK    GENERATION   OUTGOING      REASON
p1     Placed    n1            ready   1
p2     Placed    a-long-name   ready   1            n0(overdue)
p9     Pending   -             -       1                          no room
p10    Pending   -             -       1                          same as p9
`+note)
	expect("tasks", `
NAME   GENERATION   NODE          STATE
p1     1            n1            ready
p2     1            n0            ready,outgoing,overdue
p2     1            a-long-name   ready
p11    1            n1            ready
`+note)

	// With only some of the tasks, the other pods would seem to have none.
	c.tasks = append(c.tasks, nil)
	expect("pods", `
NAME   STATUS    NODE          REASON
p1     Placed    n1
p2     Placed    a-long-name
p9     Pending   -             no room
p10    Pending   -             same as p9
`)
}

func TestAListThatBreaksOffPrintsNothing(t *testing.T) {
	var pods []*v1.Pod
	var tasks []*v1.Task
	for i := range 200 {
		pods, tasks = append(pods, listedPod(fmt.Sprint("p", i), "n1", "")), append(tasks, listedTask(fmt.Sprint("p", i), "n1"))
	}
	c := pagedCluster{pods: [][]*v1.Pod{pods[:100], pods[100:], nil}, tasks: [][]*v1.Task{tasks[:100], tasks[100:], nil}}
	for _, kind := range []string{"pods", "tasks"} {
		for _, format := range output.Formats {
			if got, err := c.get(t, output.Format(format), kind); got != "" || err == nil || !strings.Contains(err.Error(), errPage.Error()) {
				t.Errorf("%s as %s: got %v and %q", kind, format, err, got)
			}
		}
	}
}
