package datadir

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// Database is the file of all objects.
const Database = "state.db"

// staged is a backup that the next start is to take for the database. Replaced is what that start leaves of the old one.
const (
	staged   = "state.db.restoring"
	Replaced = "state.db.replaced"
)

// openDatabase changes nothing in the file.
func openDatabase(path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return nil, err
	}
	return sql.Open(sqliteDriver, (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro"}).String())
}

// alter runs statements on a copy that nothing else has open.
func alter(path, statements string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	db, err := sql.Open(sqliteDriver, (&url.URL{Scheme: "file", Path: path}).String())
	if err != nil {
		return err
	}
	_, err = db.Exec(statements)
	return errors.Join(err, db.Close())
}

// verify reads every page, and returns the format that a backup is marked with.
func verify(path string) (marked int, _ error) {
	db, err := openDatabase(path)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	var finding string
	if err = db.QueryRow("PRAGMA quick_check(1)").Scan(&finding); err == nil && finding != "ok" {
		err = errors.New(finding)
	}
	if err == nil {
		err = db.QueryRow("PRAGMA user_version").Scan(&marked)
	}
	return marked, err
}

// PrepareDatabase finishes a restore that is staged, and refuses a database that is damaged. It returns the path.
func (d *Dir) PrepareDatabase() (string, error) {
	path := d.Path(Database)
	if err := d.takeStaged(); err != nil {
		return "", fmt.Errorf("cannot put the backup %s in place: %w", d.Path(staged), err)
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		// It holds Secrets, and SQLite would make it readable by all.
		return path, os.WriteFile(path, nil, 0o600)
	}
	if err == nil && info.Size() > 0 {
		_, err = verify(path)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the database %s (%+q); it is left as it was; if it is damaged, rouse restore puts a backup in its place", path, err.Error())
	}
	return path, nil
}

// takeStaged can be cut short at any step, and then be run again.
func (d *Dir) takeStaged() error {
	if _, err := os.Stat(d.Path(staged)); err != nil {
		return ignoreAbsent(err)
	}
	if _, err := os.Stat(d.Path(Database)); err == nil {
		if err := ignoreAbsent(os.Remove(d.Path(Replaced + "-wal"))); err != nil {
			return err
		}
	}
	// The old log must be out of the way first, or SQLite would play it into the backup.
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := ignoreAbsent(os.Rename(d.Path(Database+suffix), d.Path(Replaced+suffix))); err != nil {
			return err
		}
	}
	return install(d.Path(staged), d.Path(Database))
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// install renames a file, so that a crash leaves it whole under one name or the other.
func install(from, to string) error {
	sync := func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	}
	err := sync(from)
	if err == nil {
		err = os.Rename(from, to)
	}
	if err == nil {
		err = sync(filepath.Dir(to))
	}
	return err
}

// copyDatabase writes what a database holds at one moment to a file, which appears whole or not at all. finish gets the copy first.
func copyDatabase(from, to string, finish func(path string) error) error {
	db, err := openDatabase(from)
	if err != nil {
		return err
	}
	defer db.Close()
	partial, err := os.CreateTemp(filepath.Dir(to), "."+filepath.Base(to)+"-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name()) //nolint:errcheck // it is gone once it has been installed
	if err = partial.Close(); err == nil {
		_, err = db.Exec("VACUUM INTO ?", partial.Name())
	}
	if err == nil {
		err = finish(partial.Name())
	}
	if err != nil {
		return err
	}
	return install(partial.Name(), to)
}

// Backup copies the objects of the folder at path to a file, whether or not a server is using it.
func Backup(path, file string) error {
	if err := checkFormat(path); err != nil {
		return fmt.Errorf("%s is no data folder that can be read: %w", path, err)
	}
	folder, _ := os.Stat(path)
	if beside, _ := os.Stat(filepath.Dir(file)); os.SameFile(folder, beside) {
		return errors.New("a backup in the data folder could replace one of its files; name a file somewhere else")
	}
	return copyDatabase(filepath.Join(path, Database), file, func(copied string) error {
		return alter(copied, "PRAGMA user_version = "+strconv.Itoa(format))
	})
}

// forgetHistory makes a backup's next version higher than any that the database it replaces can have given, and all
// earlier ones too old to watch from. Otherwise a client's watch would go on from a past that never led here.
// That database may be unreadable or elsewhere, so the clock is the bound: no write takes less than a microsecond.
func forgetHistory(path string) error {
	return alter(path, fmt.Sprintf(`
		DELETE FROM kine WHERE deleted OR id NOT IN (SELECT MAX(id) FROM kine GROUP BY name);
		UPDATE kine SET (id, prev_revision) = (SELECT next, next FROM (SELECT MAX(%d, MAX(id) + 1) AS next FROM kine))
		WHERE name = 'compact_rev_key'`, time.Now().UnixMicro()))
}

// Stage checks a backup, and leaves it for the next start of a server in the folder at path.
func Stage(path, file string) error {
	switch marked, err := verify(file); {
	case err != nil:
		return fmt.Errorf("cannot read the backup %s: %w", file, err)
	case marked == 0:
		return fmt.Errorf("%s was not made by rouse backup", file)
	case marked > format:
		return fmt.Errorf("%s has format %d and this Rouse reads format %d, so it needs a newer Rouse", file, marked, format)
	}
	if err := errors.Join(os.MkdirAll(path, 0o700), ignoreAbsent(checkFormat(path))); err != nil {
		return fmt.Errorf("cannot use the data folder %s: %w", path, err)
	}
	return copyDatabase(file, filepath.Join(path, staged), func(copied string) error {
		if err := forgetHistory(copied); err != nil {
			return err
		}
		// Root may be restoring for the user whose folder it is.
		info, err := os.Stat(path)
		if err != nil || os.Geteuid() != 0 {
			return err
		}
		owner := info.Sys().(*syscall.Stat_t)
		return os.Chown(copied, int(owner.Uid), int(owner.Gid))
	})
}

// Staged reports whether a backup is waiting in the folder at path.
func Staged(path string) bool {
	_, err := os.Stat(filepath.Join(path, staged))
	return err == nil
}
