package storage

import (
	"flag"
	"fmt"
	"log/slog"
	"testing"

	"pgregory.net/rapid"

	"github.com/rouse-dev/rouse/internal/datadir"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line can still name another
		panic(err)
	}
	m.Run()
}

func TestOnlyTheLatestVersionOfAKeyIsCurrent(t *testing.T) {
	dir, err := datadir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	store, err := Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	ctx, w, keys := t.Context(), store.writer, 0
	rapid.Check(t, func(t *rapid.T) {
		keys++
		key, revisions := fmt.Sprint("/registry/", keys), []int64{0}
		for _, write := range rapid.SliceOfN(rapid.SampledFrom([]string{"create", "update", "delete"}), 1, 6).Draw(t, "writes") {
			basis, lease := rapid.SampledFrom(revisions).Draw(t, "basis"), rapid.SampledFrom([]int64{0, 3600}).Draw(t, "lease")
			var revision int64
			var stored bool
			switch write {
			case "create":
				revision, err = w.Create(ctx, key, nil, lease)
				stored = err == nil
			case "update":
				revision, _, stored, _ = w.Update(ctx, key, nil, basis, lease)
			case "delete":
				_, _, _, _ = w.Delete(ctx, key, basis) // what is there afterwards is the judge
			}
			if stored {
				if revisions = append(revisions, revision); store.Current(fmt.Sprint(revision)) != (lease == 0) {
					t.Fatalf("the new revision %d has the lease %d", revision, lease)
				}
			}
			_, latest, err := w.Get(ctx, key, 0, false)
			for _, revision := range revisions {
				if err != nil || store.Current(fmt.Sprint(revision)) && (latest == nil || latest.ModRevision != revision) {
					t.Fatalf("%d is taken for current, but there is %+v: %v", revision, latest, err)
				}
			}
		}
	})
}
