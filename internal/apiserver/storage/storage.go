// Package storage is SQLite behind etcd's protocol, on a socket that only this user can open.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/drivers/generic"
	"github.com/k3s-io/kine/pkg/drivers/sqlite"
	kine "github.com/k3s-io/kine/pkg/server"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/rouse-dev/rouse/internal/datadir"
)

// sqliteParameters make a write durable before it is acknowledged.
const sqliteParameters = "_journal_mode=WAL&_synchronous=FULL&_busy_timeout=30000&_txlock=immediate&_stmt_cache_size=20&_kine_disable_startup_vacuum"

// bookmarkPause bounds how far back a watch is renewed from.
const bookmarkPause = 10 * time.Second

// Store is an open database.
type Store struct {
	// Endpoint is for etcd's client.
	Endpoint string
	Close    func()

	writer *writer
}

// Current holds for a resource version only while that is its object's latest. It may not know that one is.
func (s *Store) Current(version string) bool {
	revision, err := strconv.ParseInt(version, 10, 64)
	_, found := s.writer.current.Load(revision)
	return err == nil && found
}

// Open opens the database of a data folder.
func Open(dir *datadir.Dir, log *slog.Logger) (*Store, error) {
	database, err := dir.PrepareDatabase()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	// kine would go on trying an unreadable database for five minutes.
	giveUp := time.AfterFunc(10*time.Second, cancel)
	_, backend, err := sqlite.New(ctx, &workers, &drivers.Config{
		DataSourceName:       database + "?" + sqliteParameters,
		ConnectionPoolConfig: generic.ConnectionPoolConfig{MaxIdle: 4},
		PollInterval:         time.Second, PollBatchSize: 500,
		CompactInterval: 5 * time.Minute, CompactTimeout: 5 * time.Second, CompactMinRetain: 1000, CompactBatchSize: 1000,
	})
	if !giveUp.Stop() {
		err = errors.New("SQLite cannot read it, so it may be damaged")
	}
	if err == nil {
		err = backend.Start(ctx)
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("cannot open the database %s: %w; it is left as it was", database, err)
	}

	listener, socketDir, err := listenPrivately(dir)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("cannot listen for the database: %w", err)
	}
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}))
	w := &writer{Backend: backend, log: log}
	kine.New(w, "unix", bookmarkPause, "3.6.11").Register(server)
	// Serve fails only with its listener, and then so does every request.
	workers.Go(func() { _ = server.Serve(listener) })
	return &Store{Endpoint: "unix://" + listener.Addr().String(), writer: w, Close: func() {
		server.Stop()
		cancel()
		workers.Wait()
		_ = os.RemoveAll(socketDir)
	}}, nil
}

// longestSocketPath is what fits in a sockaddr_un on every system.
const longestSocketPath = 100

// listenPrivately listens in a folder of its own: in the data folder, or under /tmp if that path will not do.
func listenPrivately(dir *datadir.Dir) (net.Listener, string, error) {
	const name = "db.sock"
	folder := dir.Path("run")
	err := os.Mkdir(folder, 0o700)
	if errors.Is(err, fs.ErrExist) {
		err = os.RemoveAll(filepath.Join(folder, name))
	}
	if err == nil && (len(folder)+len(name) >= longestSocketPath || strings.ContainsAny(folder, " :")) {
		folder, err = os.MkdirTemp("/tmp", "rouse-")
	}
	if err != nil {
		return nil, "", err
	}
	listener, err := net.Listen("unix", filepath.Join(folder, name))
	return listener, folder, err
}
