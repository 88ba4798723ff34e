package storage

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"

	kine "github.com/k3s-io/kine/pkg/server"
)

var errDiskFull = errors.New("the disk of Rouse's data folder is full, so this change was not stored; what is deployed goes on serving, and changes work again once there is room")

// writer has writes take turns, where SQLite would have them sleep and try again. So it knows which revisions
// are current. It also says what a full disk means: to each client, and once in the log.
type writer struct {
	kine.Backend
	log *slog.Logger

	turn sync.Mutex
	full bool
	// current has the revisions that are the latest of their keys, of those written in this run. One leaves
	// before its successor can be read, and one with a lease, which ends without a write, never enters.
	current sync.Map
}

func (w *writer) stored(revision, lease int64, done bool, err error) error {
	if done && err == nil && lease == 0 {
		w.current.Store(revision, struct{}{})
	}
	return w.wrote(done, err)
}

func (w *writer) wrote(done bool, err error) error {
	// The two drivers have no type of error in common, but both give SQLite's own text.
	if err != nil && strings.Contains(err.Error(), "database or disk is full") {
		if !w.full {
			w.log.Error("the disk of the data folder is full; changes are refused, and statuses may be old, until there is room")
		}
		w.full = true
		return errDiskFull
	}
	if done && err == nil && w.full {
		w.full = false
		w.log.Info("the data folder can be written to again")
	}
	return err
}

func (w *writer) Create(ctx context.Context, key string, value []byte, lease int64) (int64, error) {
	w.turn.Lock()
	defer w.turn.Unlock()
	revision, err := w.Backend.Create(ctx, key, value, lease)
	return revision, w.stored(revision, lease, true, err)
}

func (w *writer) Update(ctx context.Context, key string, value []byte, revision, lease int64) (int64, *kine.KeyValue, bool, error) {
	w.turn.Lock()
	defer w.turn.Unlock()
	w.current.Delete(revision)
	revision, old, done, err := w.Backend.Update(ctx, key, value, revision, lease)
	return revision, old, done, w.stored(revision, lease, done, err)
}

func (w *writer) Delete(ctx context.Context, key string, revision int64) (int64, *kine.KeyValue, bool, error) {
	w.turn.Lock()
	defer w.turn.Unlock()
	if w.current.Delete(revision); revision == 0 { // it deletes whichever there is
		w.current.Clear()
	}
	revision, old, done, err := w.Backend.Delete(ctx, key, revision)
	return revision, old, done, w.wrote(done, err)
}
