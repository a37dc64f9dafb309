package admin

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/backup/inventory"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An undoFile is a backup of what a restore replaces.
type undoFile struct {
	inventory.Origin
	// path is empty if the cluster has never been written to.
	path string
	// places are where else a file about this restore may go, as from undoStems.
	places []string
}

// saveUndo saves the cluster to --save-to, or else near the backup at path. It replaces no file.
func (c *restoreCommand) saveUndo(ctx context.Context, path string) (undoFile, error) {
	undo := undoFile{places: undoStems(path)}
	if c.saveTo != "" {
		undo.places = []string{c.saveTo}
	}
	// Recovery into a new cluster must not depend on there being somewhere to write.
	now, err := session.Send(ctx, c.conn, (*client.Client).ListNamespaces, &v1.ListNamespacesRequest{PageSize: 1}, locate.None)
	if err != nil || now.Revision == 0 {
		return undo, err
	}

	cannotWrite := func(stem string, err error) error {
		return exit.Failf("cannot save what the cluster holds in the directory %s: %v", filepath.Dir(stem), document.WithoutPath(err)).
			Advise("Nothing was restored. Give another place with --save-to, or do without a way back with --no-save.")
	}
	file, stem, err := createBesideAny(undo.places)
	if err != nil {
		return undo, cannotWrite(stem, err)
	}
	defer discard(file)

	saved, err := download(ctx, c.conn, file, &v1.SaveSnapshotRequest{})
	switch {
	case exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED):
		return undo, err
	case err != nil:
		f := exit.From(err)
		f.Status = exit.Failed // TOO_LARGE is about the member's disk here, and not the input
		return undo, f.Advise("Nothing was restored, since what the cluster holds could not be saved first. To do without a way back, add --no-save.")
	}
	if undo.Origin, err = inventory.OriginOf(io.NewSectionReader(file, 0, int64(saved.TotalBytes))); err != nil {
		return undo, cannotWrite(stem, err)
	}
	if c.saveTo != "" {
		undo.path, err = c.saveTo, nameNew(file, c.saveTo)
	} else {
		undo.path, err = nameNumbered(file, stem+".undo-")
	}
	if err != nil {
		return undo, cannotWrite(stem, err)
	}
	undo.places = []string{undo.path}
	return undo, nil
}

var undoSuffix = regexp.MustCompile(`\.undo-[0-9]+$`)

// undoStems returns the paths to which a suffix may be added, best first. The suffix
// keeps such a file from passing for the newest of *.backup.
func undoStems(path string) []string {
	// /dev/stdin is a link, to a file or to a pipe.
	target, err := filepath.EvalSymlinks(path)
	if info, statErr := os.Stat(target); err != nil || statErr != nil || !info.Mode().IsRegular() {
		return []string{"schedd.backup"}
	}
	stem := undoSuffix.ReplaceAllString(target, "")
	return []string{stem, filepath.Base(stem)}
}

// undoCommand returns the command line that restores the file at path.
func undoCommand(conn *session.Session, path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	words := append(conn.Arguments(), "snapshot", "restore", path)
	return "schedctl " + strings.Join(object.Map(words, shellWord), " ")
}

var plainShellWord = regexp.MustCompile(`^[\w./:,@%+-]+$`)

func shellWord(text string) string {
	if plainShellWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
