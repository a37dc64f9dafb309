package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/backup/inventory"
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

// saveUndo saves the cluster to saveTo, or else near the backup at path. It replaces no file.
func (a *app) saveUndo(ctx context.Context, path, saveTo string) (undoFile, error) {
	undo := undoFile{places: undoStems(path)}
	if saveTo != "" {
		undo.places = []string{saveTo}
	}
	// Recovery into a new cluster must not depend on there being somewhere to write.
	now, err := send(ctx, a, (*client.Client).ListNamespaces, &v1.ListNamespacesRequest{PageSize: 1}, unlocated)
	if err != nil || now.Revision == 0 {
		return undo, err
	}

	cannotWrite := func(stem string, err error) error {
		return failf(exitFailed, "cannot save what the cluster holds in the directory %s: %v", filepath.Dir(stem), document.WithoutPath(err)).
			advise("Nothing was restored. Give another place with --save-to, or do without a way back with --no-save.")
	}
	file, stem, err := createBesideAny(undo.places)
	if err != nil {
		return undo, cannotWrite(stem, err)
	}
	defer os.Remove(file.Name()) // gone already, if all went well
	defer file.Close()

	saved, err := a.download(ctx, file, &v1.SaveSnapshotRequest{})
	switch {
	case refusedFor(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED):
		return undo, err
	case err != nil:
		f := asFailure(err)
		f.status = exitFailed // TOO_LARGE is about the member's disk here, and not the input
		return undo, f.advise("Nothing was restored, since what the cluster holds could not be saved first. To do without a way back, add --no-save.")
	}
	if undo.Origin, err = inventory.OriginOf(io.NewSectionReader(file, 0, int64(saved.TotalBytes))); err != nil {
		return undo, cannotWrite(stem, err)
	}
	if saveTo != "" {
		undo.path, err = saveTo, nameNew(file, saveTo)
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

// createBesideAny returns the first of paths whose directory takes a file, or else the last.
func createBesideAny(paths []string) (file *os.File, path string, err error) {
	for _, path = range paths {
		if file, err = createBeside(path); err == nil {
			break
		}
	}
	return file, path, err
}

// undoCommand names the members even if the environment did, since a wrong variable
// may be why it is needed.
func (a *app) undoCommand(path string) string {
	words := []string{"schedctl", "-s", shellWord(strings.Join(splitCommas(a.servers), ","))}
	for _, flag := range [][2]string{{"--tls-cert", a.tls.Cert}, {"--tls-key", a.tls.Key}, {"--tls-ca", a.tls.CA}} {
		if flag[1] != "" {
			words = append(words, flag[0], shellWord(flag[1]))
		}
	}
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return strings.Join(append(words, "snapshot", "restore", shellWord(path)), " ")
}

var plainShellWord = regexp.MustCompile(`^[\w./:,@%+-]+$`)

func shellWord(text string) string {
	if plainShellWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
