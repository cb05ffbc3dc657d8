package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

// Writer is what is known of a workload after the run.
type Writer struct {
	Pod            string
	Bucket, Prefix string
	Edits          []data.Edit
	// Losses are the write caches of its volume and node that the run destroyed.
	Losses []Loss
	// Interrupted has the files whose delete overlapped their upload.
	Interrupted map[string]bool
	// Crossed has the files whose upload ended during their rename, as the driver has reported.
	Crossed map[string]bool
}

// Loss is a mount pod whose disk was destroyed.
type Loss struct {
	Pod     string
	Created time.Time
	// Reported is the time of its entry in an S3Mount's status.losses, or zero if it has none.
	Reported time.Time
}

// Store returns an object's bytes, and whether there is such an object.
type Store func(bucket, key string) (content []byte, found bool)

// Verdict is what Verify has found.
type Verdict struct {
	// Checked counts the edits that had succeeded.
	Checked map[data.Verb]int
	// Excused are edits that were lost with a mount pod's disk, as the driver had reported.
	Excused []string
	// Stayed are files that were deleted during their upload, which the store completed. rclone never learns of such an object.
	Stayed []string
	// Problems are broken promises.
	Problems []string
}

// Verify compares the store with what the writers did.
func Verify(writers []Writer, store Store) Verdict {
	verdict := Verdict{Checked: map[data.Verb]int{}}
	for _, w := range writers {
		a := audit{Writer: w, Verdict: &verdict, store: store}
		var files []string
		histories := map[string][]data.Edit{}
		for _, edit := range w.Edits {
			if histories[edit.Name] == nil {
				files = append(files, edit.Name)
			}
			histories[edit.Name] = append(histories[edit.Name], edit)
			if edit.Done() {
				verdict.Checked[edit.Verb]++
			}
		}
		for _, name := range files {
			if history := histories[name]; history[0].Verb == data.Append {
				a.checkLog(history)
			} else if history[0].Done() {
				a.checkFile(history[0], history[len(history)-1])
			}
		}
	}
	return verdict
}

// audit is the check of one writer.
type audit struct {
	Writer
	*Verdict
	store Store
}

func (a audit) get(name string) ([]byte, bool) { return a.store(a.Bucket, a.Prefix+name) }

// checkFile follows a written file to its last edit. If that failed, either outcome is right.
func (a audit) checkFile(write, last data.Edit) {
	name := write.Name
	content, found := a.get(name)
	if last.Verb == data.Rename {
		// A rename is a copy and a delete, so the old name may be there as well.
		if renamed, there := a.get(last.To); there || last.Done() && !a.Crossed[name] {
			name, content, found = last.To, renamed, there
		}
	}
	switch {
	case last.Verb == data.Delete && last.Done() && found && a.Interrupted[name] && data.Check(name, write.Size, content) == nil:
		a.Stayed = append(a.Stayed, a.describe(last, name, "the file was deleted during its upload"))
	case last.Verb == data.Delete && last.Done() && found:
		a.Problems = append(a.Problems, a.describe(last, name, "the deleted file is there"))
	case last.Verb == data.Delete && !found:
	case !found && last.Done():
		a.lost(write.Began, last, name, "the file is missing")
	case !found:
		a.lost(write.Began, write, name, "the file is missing")
	default:
		if err := data.Check(write.Name, write.Size, content); err != nil {
			a.lost(write.Began, write, name, err.Error())
		}
	}
}

// checkLog wants each line that was appended, once and in order, and nothing else.
func (a audit) checkLog(appends []data.Edit) {
	name := appends[0].Name
	content, _ := a.get(name)
	rest := string(content)
	for _, edit := range appends {
		var found bool
		if rest, found = strings.CutPrefix(rest, edit.Text()); !found && edit.Done() {
			a.lost(edit.Began, edit, name, fmt.Sprintf("line %d is missing from %q", edit.Line, content))
		}
	}
	if rest != "" {
		a.Problems = append(a.Problems, a.describe(appends[0], name, fmt.Sprintf("the log ends in %q, which was not appended there", rest)))
	}
}

// lost notes that the store lacks what was written from a time until the end of an edit. Only a
// destroyed mount pod that may have held it, and whose loss was reported afterwards, excuses that.
func (a audit) lost(from time.Time, edit data.Edit, name, what string) {
	text := a.describe(edit, name, what)
	before := slices.DeleteFunc(slices.Clone(a.Losses), func(loss Loss) bool { return loss.Created.After(edit.Ended) })
	// A status has whole seconds.
	if slices.ContainsFunc(before, func(loss Loss) bool { return from.Before(loss.Reported.Add(time.Second)) }) {
		a.Excused = append(a.Excused, text)
		return
	}
	if i := slices.IndexFunc(before, func(loss Loss) bool { return loss.Reported.IsZero() }); i >= 0 {
		text += "; mount pod " + before[i].Pod + " was destroyed, and no status reports a loss"
	}
	a.Problems = append(a.Problems, text)
}

func (a audit) describe(edit data.Edit, name, what string) string {
	return fmt.Sprintf("s3://%s/%s%s: %s (pod %s, %s at %s)", a.Bucket, a.Prefix, name, what, a.Pod, edit.Verb, edit.Began.Format("15:04:05.000"))
}
