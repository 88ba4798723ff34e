package apiserver

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"

	kine "github.com/k3s-io/kine/pkg/server"
)

var errDiskFull = errors.New("the disk of Rouse's data folder is full, so this change was not stored; what is deployed goes on serving, and changes work again once there is room")

// watchful says what a full disk means: to each client, and once in the log.
type watchful struct {
	kine.Backend
	log  *slog.Logger
	full atomic.Bool
}

func (w *watchful) wrote(done bool, err error) error {
	// The two drivers have no type of error in common, but both give SQLite's own text.
	if err != nil && strings.Contains(err.Error(), "database or disk is full") {
		if !w.full.Swap(true) {
			w.log.Error("the disk of the data folder is full; changes are refused, and statuses may be old, until there is room")
		}
		return errDiskFull
	}
	if done && err == nil && w.full.Swap(false) {
		w.log.Info("the data folder can be written to again")
	}
	return err
}

func (w *watchful) Create(ctx context.Context, key string, value []byte, lease int64) (int64, error) {
	revision, err := w.Backend.Create(ctx, key, value, lease)
	return revision, w.wrote(true, err)
}

func (w *watchful) Update(ctx context.Context, key string, value []byte, revision, lease int64) (int64, *kine.KeyValue, bool, error) {
	revision, old, done, err := w.Backend.Update(ctx, key, value, revision, lease)
	return revision, old, done, w.wrote(done, err)
}

func (w *watchful) Delete(ctx context.Context, key string, revision int64) (int64, *kine.KeyValue, bool, error) {
	revision, old, done, err := w.Backend.Delete(ctx, key, revision)
	return revision, old, done, w.wrote(done, err)
}
