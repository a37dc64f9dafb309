package document

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// A part is a run of lines of a YAML file that the library has read by itself. The library
// gives only whole documents, so this is how a dump is read in little memory.
//
// A part ends before a document, or before an item of a top list: a block list that is a
// document or one of its fields. Such places are guessed from how lines start, and the library
// has the last word. A cut inside a quote or a bracket makes it fail, and any other wrong cut
// leaves a tree that does not end in such a list. The part is then made longer.
type part struct {
	// text is what the library was given: the lines, after those that stand for the earlier parts.
	text []byte
	// shift turns a line of text into a line of the file.
	shift int
	// standIns have the anchors of earlier parts that this one may use.
	standIns []*yaml.Node
	// roots are its documents. If the last part went on, the first is the list's next
	// items, or a map that has these as its first field.
	roots []*yaml.Node
	// goesOn says that the next part has more items of the list that the last root ends in.
	goesOn bool
	// failure, if set, says why nothing can be read after the roots.
	failure func() *flaw
	// tooLong says that the failure is for a limit, and the text may be sound.
	tooLong bool
}

// A cut is the start of a line at which a part may end.
type cut struct {
	at     int
	indent int // of the item that starts there, or noList
}

const (
	noList = -1
	// maybeList is in place of an indent until the line after a top key has been seen.
	maybeList = -2
	// maxLongLists bounds what a document holds besides them, which is up to a part for each.
	maxLongLists = 8
)

// parts yields the parts of a file, each of at least size bytes. anchored reports whether
// the parts so far have an anchor of some name.
func parts(text []byte, size int, anchored func(name string) bool) iter.Seq[part] {
	return func(yield func(part) bool) {
		r := partReader{text: text, anchored: anchored, from: cut{0, noList}}
		for r.from.at < len(text) {
			if p := r.next(size); !yield(p) || p.failure != nil {
				return
			}
		}
	}
}

// failingPart returns the part at which the library cannot read a file, if there is one.
func failingPart(text []byte, size int) (p part, failed bool) {
	for p := range parts(text, size, func(string) bool { return true }) {
		if p.failure != nil {
			return p, true
		}
	}
	return part{}, false
}

type partReader struct {
	text     []byte
	anchored func(name string) bool
	from     cut
	lines    int  // before from
	inMap    bool // the list that goes on at from is a field
	lists    int  // how many of the present document's have been cut
}

func (r *partReader) next(size int) part {
	for documentSize := size; ; {
		to, before := r.findCut(size, documentSize)
		if to.at-before > maxPartBytes {
			return r.tooLong(before)
		}
		p, unfinished := r.read(to)
		if (p.failure != nil && !unfinished) || to.at == len(r.text) || p.failure == nil && r.accept(&p, to) {
			r.from, r.lines = to, r.lines+countLines(r.text[r.from.at:to.at])
			return p
		}
		if to.at-r.from.at >= maxPartBytes {
			return r.tooLong(r.from.at)
		}
		// Doubling keeps the work linear. But the next document's start is nearly sure to do,
		// where its items may be no better than these.
		size = min(2*(to.at-r.from.at), maxPartBytes)
		if documentSize = size; to.indent != noList {
			documentSize = to.at - r.from.at
		}
	}
}

// tooLong refuses the text from an offset on.
func (r *partReader) tooLong(at int) part {
	f := flawf(r.lines+countLines(r.text[r.from.at:at])+1, "more than %d MiB of YAML from here on would have to be read at once; "+
		`start each object with --- or, in a list, with "- " as kubectl get -o yaml does, close any open quote or bracket, or give it as JSON in a file of its own`, maxPartBytes>>20)
	return part{failure: func() *flaw { return f }, tooLong: true}
}

// findCut returns the first likely cut that is at least itemSize bytes on, or documentSize if a document
// starts there, or else the end of the text. It also returns the offset of the cut before.
func (r *partReader) findCut(itemSize, documentSize int) (next cut, before int) {
	at, before, list := r.from.at, r.from.at, r.from.indent
	if list == noList {
		list = maybeList
	}
	ownTags := false // which the next part would not know
	directives := 0  // the size of the last lines, from the first that starts with %
	for line := range bytes.Lines(r.text[at:]) {
		content := bytes.TrimLeft(line, " ")
		next = cut{at, len(line) - len(content)}
		if at-before > maxPartBytes {
			return next, before
		}
		found, size := false, itemSize
		blank := len(content) == 0 || content[0] == '\n' || content[0] == '#'
		switch {
		case blank:
		case startsWith(line, "---"):
			next, list, found, size = cut{at - directives, noList}, maybeList, true, documentSize
			ownTags = bytes.Contains(r.text[next.at:at], []byte("%TAG"))
		case startsWith(content, "-") && (list == maybeList || next.indent < list):
			list = next.indent
		case startsWith(content, "-"):
			found = next.indent == list && !ownTags
		case next.indent == 0:
			list = maybeList
		case list == maybeList:
			list = noList
		}
		if found && next.at-r.from.at >= size {
			return next, before
		}
		if found {
			before = next.at
		}
		if line[0] == '%' || blank && directives > 0 {
			directives += len(line)
		} else {
			directives = 0
		}
		at += len(line)
	}
	return cut{at, noList}, before
}

// startsWith reports whether the first word of a line is word.
func startsWith(line []byte, word string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(word))
	return ok && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\n')
}

// countLines counts line breaks as the library does.
func countLines(text []byte) (count int) {
	for _, lineBreak := range []string{"\n", "\u0085", "\u2028", "\u2029"} {
		count += bytes.Count(text, []byte(lineBreak))
	}
	return count
}

var aliasName = regexp.MustCompile(`\*[-\w]+`)

// preface returns what stands for the earlier parts before lines: a document with the anchors
// that they may use, which hold for the rest of a file, and the key of the list that goes on.
func (r *partReader) preface(lines []byte) []byte {
	if r.from.at == 0 {
		return nil
	}
	text, seen := []byte("["), map[string]bool{}
	for _, found := range aliasName.FindAll(lines, -1) {
		if name := string(found[1:]); !seen[name] && r.anchored(name) {
			text, seen[name] = append(text, "&"+name+" x,"...), true
		}
	}
	switch {
	case r.from.indent == noList:
		return append(text, "]\n"...)
	case r.inMap:
		return append(text, "]\n---\nitems:\n"...)
	default:
		return append(text, "]\n---\n"...)
	}
}

// read gives the library the lines up to a cut. A failure is unfinished if more lines might mend it.
func (r *partReader) read(to cut) (p part, unfinished bool) {
	lines := r.text[r.from.at:to.at]
	preface := r.preface(lines)
	text, shift, first := slices.Concat(preface, lines), r.lines-countLines(preface), r.lines+1
	p = part{text: text, shift: shift}
	input := bytes.NewReader(text)
	decoder := yaml.NewDecoder(input)
	for lastStart := 1; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return p, false
		case err != nil:
			p.failure = func() *flaw {
				f := explainSyntax(err, text, lastStart, len(text)-input.Len())
				f.line = max(f.line+shift, first)
				return f
			}
			return p, input.Len() == 0
		case preface != nil && document.Line == 1:
			p.standIns = document.Content[0].Content
		default:
			lastStart, p.roots = document.Line, append(p.roots, document.Content[0])
		}
	}
}

// accept reports whether the tree of a part bears out the cut at its end.
func (r *partReader) accept(p *part, to cut) bool {
	if len(p.roots) == 0 {
		return to.indent == noList
	}
	root := p.roots[len(p.roots)-1]
	if to.indent == noList {
		// After a document that is only text, a line with % may be more of that.
		return r.text[to.at] != '%' || root.Kind != yaml.ScalarNode || root.Value == ""
	}
	plain := func(y *yaml.Node, kind yaml.Kind, indent int) bool {
		return y.Kind == kind && y.Column == indent+1 && y.Style == 0 && y.Anchor == ""
	}
	list, inMap := root, plain(root, yaml.MappingNode, 0)
	if last := len(root.Content) - 1; inMap && root.Content[last-1].Tag != "!!merge" {
		list = root.Content[last]
	}
	lists := 1
	if r.from.indent != noList && len(p.roots) == 1 {
		if lists = r.lists; inMap && len(root.Content) > 2 {
			lists++
		}
	}
	if p.goesOn = plain(list, yaml.SequenceNode, to.indent) && lists <= maxLongLists; p.goesOn {
		r.inMap, r.lists = inMap, lists
	}
	return p.goesOn
}
