package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/internal/store"
)

const (
	// QuietTime is how long a file in a folder must have been left alone.
	QuietTime = time.Minute
	// fileLease outlasts the largest file. Two runs on one file only waste work.
	fileLease = 30 * time.Minute
)

// unfinished ends the names of files that are still being written.
var unfinished = []string{".tmp", ".part", ".partial", ".filepart", ".crdownload", ".download", "~"}

// FolderReport is what one pass over a folder did.
type FolderReport struct {
	// Reports has one report for each file that was reconciled.
	Reports []*Report
	// Unreadable holds the files that now have a review instead.
	Unreadable []*FileError
}

// Folder reconciles, one at a time, the files in dir that are new or have
// changed. It skips subfolders, hidden files and files still being written, and
// never changes the folder. Any number of processes may call it at once. A file
// that cannot be read opens a review, and is not an error.
func Folder(ctx context.Context, eng *engine.Engine, dir string, opts Options) (report FolderReport, err error) {
	if opts.DryRun {
		return report, errors.New("reconcile: a folder has no dry run, since it records which files were read")
	}
	files, err := quietFiles(dir)
	if err != nil {
		return report, fmt.Errorf("reconcile: %w", err)
	}
	for _, info := range files {
		name := redact.Text(info.Name())
		id := store.Digest(info.Name(), fmt.Sprint(info.Size(), info.ModTime().Unix()))
		if mine, err := eng.Inside().Store.ClaimFile(ctx, id, name, fileLease); err != nil {
			return report, fmt.Errorf("reconcile: %w", err)
		} else if !mine {
			continue
		}
		one, err := Files(ctx, eng, []string{filepath.Join(dir, info.Name())}, opts)
		done := err == nil
		if bad, ok := errors.AsType[*FileError](err); ok {
			// A permission can be put right without the file changing.
			done = !errors.Is(err, fs.ErrPermission) && !errors.Is(err, errChanged) && !errors.Is(err, fs.ErrNotExist)
			if err = nil; done || errors.Is(bad, fs.ErrPermission) {
				r := newRun(eng, opts)
				r.found(evidence{Finding: Finding{Kind: ReasonUnreadableFile, File: name, Detail: redact.Text(bad.Err.Error())}, about: string(id[:])})
				if err = r.flush(ctx, 1); r.report.NewReviews > 0 {
					report.Unreadable = append(report.Unreadable, bad)
				}
			}
		} else if done {
			report.Reports = append(report.Reports, one)
		}
		release, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		err = cmp.Or(err, eng.Inside().Store.ReleaseFile(release, id, done && err == nil))
		if cancel(); err != nil {
			return report, err
		}
	}
	return report, nil
}

// quietFiles lists the files to read, the banks' last: payouts must be known first.
func quietFiles(dir string) ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(dir)
	var reports, banks []fs.FileInfo
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		switch {
		case err != nil, !info.Mode().IsRegular(), time.Since(info.ModTime()).Abs() < QuietTime:
		case strings.HasPrefix(name, "."), strings.HasPrefix(name, "~$"):
		case slices.ContainsFunc(unfinished, func(end string) bool { return strings.HasSuffix(name, end) }):
		case strings.HasSuffix(name, ".xml"):
			banks = append(banks, info)
		default:
			reports = append(reports, info)
		}
	}
	return append(reports, banks...), err
}
