// Package manifest reads users' files into objects that remember their lines.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// DefaultMaxBytes is the default limit on one file.
const DefaultMaxBytes = 16 << 20

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Document is one object of a manifest.
type Document struct {
	*unstructured.Unstructured
	// File is the name to show, and Dir the folder that relative paths start from.
	File, Dir string

	lines  map[string]int // by path, as linePath spells it
	prefix string         // the object's own path, if it is an item of a list
}

// Line is the line of a field, or of the nearest enclosing field that the file has; 0 if there is no file.
func (d *Document) Line(path string) int {
	return nearestLine(d.lines, d.prefix+linePath.Replace("."+path))
}

func nearestLine(lines map[string]int, path string) int {
	for lines[path] == 0 && path != "" {
		path = path[:strings.LastIndexByte(path, '.')]
	}
	return lines[path]
}

// Position is FILE:LINE for a field.
func (d *Document) Position(path string) string {
	if line := d.Line(path); line > 0 {
		return fmt.Sprintf("%s:%d", d.File, line)
	}
	return d.File
}

// linePath spells a.b[0].c[key] as a.b.0.c.key: a file does not say which mappings are structs.
var linePath = strings.NewReplacer("[", ".", "]", "")

// String is KIND NAME, for messages.
func (d *Document) String() string {
	if d.GetName() == "" {
		return strings.TrimSpace(d.GetKind() + " " + d.GetGenerateName())
	}
	return d.GetKind() + " " + d.GetName()
}

// Reader reads manifests.
type Reader struct {
	Stdin     io.Reader
	MaxBytes  int64
	Recursive bool
	// Skipped is told of what a folder holds that is not read.
	Skipped func(path, why string)
}

// Read returns the objects in files and folders. With an error, which tells of every file
// that has one, it still returns the objects of the others.
func (r *Reader) Read(paths ...string) ([]*Document, error) {
	var all []*Document
	var errs []error
	for _, path := range paths {
		files, inFolder, err := r.expand(path)
		errs = append(errs, err)
		for _, file := range files {
			documents, err := r.readFile(file)
			if inFolder && errors.Is(err, errNotAnObject) && len(documents) == 0 {
				r.Skipped(file, "it is not a manifest")
				continue
			}
			all, errs = append(all, documents...), append(errs, err)
		}
	}
	err := errors.Join(errs...)
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("there are no objects in %s", strings.Join(paths, ", "))
	}
	return all, err
}

func (r *Reader) expand(path string) (files []string, isFolder bool, err error) {
	if info, err := os.Stat(path); path == Stdin || err != nil || !info.IsDir() {
		return []string{path}, false, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch file := filepath.Join(path, name); {
		case err != nil:
			return fmt.Errorf("cannot read %s: %w", file, unwrapPath(err))
		case name == ".":
		case strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir() && !r.Recursive:
			r.Skipped(file, "it is a folder, and --recursive is not given")
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			files = append(files, file)
		}
		return nil
	})
	return files, true, err
}

func unwrapPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func (r *Reader) readFile(path string) ([]*Document, error) {
	name, input := "stdin", r.Stdin
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", path, unwrapPath(err))
		}
		defer file.Close()
		name, input = path, file
	}
	content, err := io.ReadAll(io.LimitReader(input, r.MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, unwrapPath(err))
	}
	if int64(len(content)) > r.MaxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes; split it, or raise --max-file-bytes", name, r.MaxBytes)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return Parse(name, dir, content)
}
