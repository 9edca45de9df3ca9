package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

type failingDisk struct{ OS }

func (failingDisk) SyncFile(*os.File) error { return errors.New("the card has failed") }

func begin(t *testing.T, path, text string, disk Syncer) *Draft {
	t.Helper()
	draft, err := Create(path, disk)
	if err == nil {
		_, err = draft.Write([]byte(text))
	}
	if err != nil {
		t.Fatal(err)
	}
	return draft
}

func wantAlone(t *testing.T, path, want string) {
	t.Helper()
	got, _ := os.ReadFile(path)
	files, _ := os.ReadDir(filepath.Dir(path))
	if string(got) != want || len(files) != 1 {
		t.Errorf("got %q among %v, want only %q", got, files, want)
	}
}

func TestOnlyACommitChangesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := Replace(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	begin(t, path, "aborted", OS{}).Abort()
	wantAlone(t, path, "old")
	if begin(t, path, "not synced", failingDisk{}).Commit() == nil {
		t.Error("a failed sync was committed")
	}
	wantAlone(t, path, "old")
}

func TestAnEarlierDraftCannotCommitALaterOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	earlier := begin(t, path, "earlier", OS{})
	later := begin(t, path, "later", OS{})
	if earlier.Commit() == nil {
		t.Error("the earlier draft was committed")
	}
	if err := later.Commit(); err != nil {
		t.Error(err)
	}
	wantAlone(t, path, "later")
}
