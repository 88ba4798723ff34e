// Package datadir owns the folder in which rouse up keeps everything.
package datadir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// format changes only with a migration from the one before.
const format = 1

// Dir is a data folder that this process has locked.
type Dir struct {
	path string
	lock *os.File
}

// Default returns the folder that is used when none is named.
func Default() (string, error) {
	if dir := os.Getenv("ROUSE_DATA_DIR"); dir != "" {
		return dir, nil
	}
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "rouse"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no default data folder: %w; name one with --data-dir", err)
	}
	return filepath.Join(home, ".local", "share", "rouse"), nil
}

// Open makes the folder if need be, and locks it until Close or the end of the process.
func Open(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	unusable := func(err error) error {
		return fmt.Errorf("cannot use the data folder %s: %w; mend that, or name another with --data-dir", path, err)
	}
	if strings.ContainsAny(path, "?#%") {
		return nil, unusable(errors.New("SQLite cannot open a path with ?, # or % in it"))
	}
	// Nothing is added to a folder of another format, not even the lock.
	if err := cmp.Or(os.MkdirAll(path, 0o700), ignoreAbsent(checkFormat(path))); err != nil {
		return nil, unusable(err)
	}
	lock, err := os.OpenFile(filepath.Join(path, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, unusable(err)
	}
	d := &Dir{path: path, lock: lock}
	if err := syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		pid := holder(lock)
		d.Close()
		if pid == 0 {
			return nil, unusable(err)
		}
		return nil, fmt.Errorf("another rouse up (process %d) is already using %s; stop it, or name another folder with --data-dir", pid, path)
	}
	if err = checkFormat(path); errors.Is(err, fs.ErrNotExist) {
		err = d.Write("format", fmt.Appendln(nil, format))
	}
	if err != nil {
		d.Close()
		return nil, unusable(err)
	}
	return d, nil
}

func checkFormat(path string) error {
	stored, err := os.ReadFile(filepath.Join(path, "format"))
	if found := strings.TrimSpace(string(stored)); err == nil && found != strconv.Itoa(format) {
		return fmt.Errorf("it has format %q and this Rouse reads format %d, so it needs a newer Rouse", found, format)
	}
	return err
}

// Holder returns the other process that has the folder at path open, or 0.
// The process that holds the lock must not call it: closing any descriptor of the file unlocks it.
func Holder(path string) (pid int) {
	lock, err := os.Open(filepath.Join(path, "lock"))
	if err != nil {
		return 0
	}
	defer lock.Close()
	return max(0, int(holder(lock)))
}

// holder asks who has the lock without taking it, which could turn a starting server away.
func holder(lock *os.File) int32 {
	query := syscall.Flock_t{Type: syscall.F_WRLCK}
	if syscall.FcntlFlock(lock.Fd(), syscall.F_GETLK, &query) != nil || query.Type == syscall.F_UNLCK {
		return 0
	}
	return query.Pid
}

// Path returns the path of an entry of the folder.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Write replaces a file that only its owner may read. A crash leaves the old content or the new.
func (d *Dir) Write(name string, content []byte) error {
	// A start must not need room on the disk.
	if old, err := os.ReadFile(d.Path(name)); err == nil && bytes.Equal(old, content) {
		return nil
	}
	file, err := os.OpenFile(d.Path(name+".new"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return install(file.Name(), d.Path(name))
}

// Close unlocks the folder.
func (d *Dir) Close() { _ = d.lock.Close() }
