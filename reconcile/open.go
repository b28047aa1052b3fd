package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/reconcile/statement"
)

// maxStdinBytes is room for the most rows that a run takes.
const maxStdinBytes = 16 << 30

// file stays open for the run, since some of its lines are read again.
type file struct {
	*os.File
	name    string
	info    fs.FileInfo
	spooled bool
	first   int // how many lines the files before it have
	statement.Summary
	sources map[merchant]*source
	// bankCurrencies are those of its entries, if it is a bank's statement.
	bankCurrencies []string
}

// open adds a file to the run, which closes it at its end.
func (r *run) open(ctx context.Context, path string) (f *file, err error) {
	f = &file{name: redact.Text(path), first: len(r.left), sources: map[merchant]*source{}}
	r.files = append(r.files, f)
	if path == "-" && r.opts.Stdin != nil {
		return f, f.spool(ctx, r.opts.Stdin)
	}
	switch f.info, err = os.Stat(path); {
	case err != nil:
	case f.info.IsDir():
		return nil, fmt.Errorf("it is a folder; name its files, such as %s", filepath.Join(path, "*.csv"))
	case !f.info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file; save it first, or pipe it in and give - as its name")
	default:
		f.File, err = os.Open(path)
	}
	return f, cmp.Or(errors.Unwrap(err), err) // FileError gives the path
}

// spool copies a stream, which can be read only once, to a private file.
func (f *file) spool(ctx context.Context, stream io.Reader) (err error) {
	if f.File, err = os.CreateTemp("", "payonce-statement-"); err != nil {
		return err
	}
	f.name, f.spooled = "standard input", true
	copied := make(chan error, 1) // A read that blocks cannot be cancelled.
	go func() {
		_, err := io.Copy(f.File, io.LimitReader(stream, maxStdinBytes))
		copied <- err
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err = <-copied:
	}
	if err != nil {
		return err
	}
	if f.info, err = f.Stat(); err == nil && f.info.Size() == maxStdinBytes {
		return fmt.Errorf("it is longer than the limit of %d GiB; reconcile a shorter period", maxStdinBytes>>30)
	}
	return err
}

func (f *file) close() {
	if _ = f.Close(); f.spooled {
		_ = os.Remove(f.Name())
	}
}

var errChanged = errors.New("the file changed while it was being read; try again once it is whole")

func (f *file) checkUnchanged() error {
	now, err := f.Stat()
	if err == nil && (now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime())) {
		return errChanged
	}
	return err
}
