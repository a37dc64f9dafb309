package output

import (
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A List prints the pages of a list response. As JSON they are joined into one response. As YAML
// each object is a manifest that can be applied again, but tasks have none, and are joined too.
//
// Nothing is printed before the last page has come. Manifests that broke off would look whole to
// a reader such as apply --prune, and a slow reader would draw out the time between the pages.
// Until then the text is held compressed, which takes a few percent of its size.
type List struct {
	p *Printer
	// frame is the first page without its objects.
	frame   proto.Message
	pages   []heldPage
	objects int

	pods       *fieldEncoder
	compressor *flate.Writer
}

type heldPage struct {
	compressed []byte
	objects    int
}

// itemIndent is that of an object in a response as JSON.
const itemIndent = "    "

// NewList returns a list without pages. The format must be JSON or YAML.
func (p *Printer) NewList() *List {
	l := &List{p: p}
	l.compressor, _ = flate.NewWriter(nil, flate.BestSpeed) // it refuses only a bad level
	if pod := new(v1.Pod).ProtoReflect(); p.Format == JSON {
		l.pods = newFieldEncoder(JSON, pod, itemIndent)
	} else {
		l.pods = newFieldEncoder(YAML, pod, "")
	}
	return l
}

// Add takes the next page.
func (l *List) Add(page proto.Message) (err error) {
	if l.frame == nil {
		l.frame = shallow.Copy(page)
		l.frame.ProtoReflect().Clear(object.ListField(page))
	}
	appendObject := l.appendYAML
	if l.p.Format == JSON {
		appendObject = l.appendJSON
	}
	var compressed bytes.Buffer
	var text []byte
	l.compressor.Reset(&compressed)
	objects := object.Listed(page)
	for _, o := range objects {
		if text, err = appendObject(text[:0], o); err != nil {
			return err
		}
		_, _ = l.compressor.Write(text) // Close reports a failure
		l.objects++
	}
	err = l.compressor.Close()
	l.pages = append(l.pages, heldPage{bytes.Clone(compressed.Bytes()), len(objects)})
	return err
}

func (l *List) appendJSON(to []byte, o object.Object) ([]byte, error) {
	if l.objects > 0 {
		to = append(to, ',')
	}
	to = append(to, "\n"+itemIndent...)
	if pod, ok := o.(*v1.Pod); ok {
		return l.pods.appendMessage(to, pod.ProtoReflect())
	}
	text, err := indentedJSON(o)
	return append(to, indentLines(text, itemIndent)...), err
}

func (l *List) appendYAML(to []byte, o object.Object) ([]byte, error) {
	switch o := o.(type) {
	case *v1.Pod:
		to, err := l.pods.appendMessage(append(to, "---\nkind: Pod"...), o.ProtoReflect())
		return append(to, '\n'), err
	case *v1.Task:
		text, err := asYAML(&v1.ListTasksResponse{Tasks: []*v1.Task{o}})
		if l.objects > 0 {
			_, text, _ = strings.Cut(text, "\n") // "tasks:" is there already
		}
		return append(to, text...), err
	}
	text := bytes.NewBuffer(append(to, "---\n"...)) // before the first too, so that the output of several commands can be joined
	err := manifest.WriteYAML(text, o)
	return text.Bytes(), err
}

// Print prints the pages, of which there must be at least one.
func (l *List) Print() error {
	before, after, err := l.around()
	if err != nil {
		return err
	}
	fmt.Fprint(l.p, before)
	done := 0
	for _, page := range l.pages {
		if done > 0 {
			l.p.Progress(fmt.Sprintf("wrote %d of %s", done, Count(l.objects, "object")))
		}
		if _, err := io.Copy(l.p, flate.NewReader(bytes.NewReader(page.compressed))); err != nil {
			return err
		}
		done += page.objects
	}
	fmt.Fprint(l.p, after)
	return nil
}

// around returns the text that comes before the objects, and that after them.
func (l *List) around() (before, after string, err error) {
	if l.p.Format == JSON {
		text, err := indentedJSON(l.frame)
		if before, after, _ = strings.Cut(text, "["); l.objects > 0 {
			after = "\n  " + after
		}
		return before + "[", after + "\n", err
	}
	if _, ofTasks := l.frame.(*v1.ListTasksResponse); ofTasks {
		after, err = asYAML(l.frame)
	}
	return "", after, err
}

func asYAML(m proto.Message) (string, error) {
	var text strings.Builder
	err := manifest.EncodeYAML(&text, m)
	return text.String(), err
}

// indentLines indents the lines after the first, unless they are empty.
func indentLines(text, indent string) string {
	lines := strings.Split(text, "\n")
	for i := 1; i < len(lines); i++ {
		if lines[i] != "" {
			lines[i] = indent + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}
