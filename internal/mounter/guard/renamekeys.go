package guard

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// blanks are what a header's value loses at both ends.
const blanks = " \t"

var (
	errKeyTooLong = errors.New("with the volume's prefix, the new name is longer than the 1,024 bytes of a key; shorten it")
	errOutside    = errors.New(`a name is outside the volume, or has an empty, "." or ".." part between slashes or backslashes; choose another`)
	errSameObject = errors.New("the two names differ only in slashes and backslashes, which some stores take for one object; copy the file and delete it")
	errAmbiguous  = errors.New("another file has the same name but for blanks at its start or end, and Mountpoint does not say which is meant; copy the file and delete it")
)

// checkKey refuses what a store that reads keys as paths could find outside the prefix.
func checkKey(prefix, key string) error {
	name, inside := strings.CutPrefix(key, prefix)
	parts := strings.Split(slashed(name), "/")
	switch {
	case !inside || slices.Contains(strings.Split(name, "/"), "") || slices.Contains(parts, ".") || slices.Contains(parts, ".."):
		return errOutside
	case len(key) > volume.MaxKeyLength:
		return errKeyTooLong
	}
	return nil
}

// slashed reads a key as SeaweedFS does.
func slashed(key string) string { return strings.ReplaceAll(key, `\`, "/") }

// sameOnSomeStores is true for keys of which the delete of one could take the copy too.
func sameOnSomeStores(a, b string) bool {
	parts := func(key string) []string {
		return strings.FieldsFunc(slashed(key), func(r rune) bool { return r == '/' })
	}
	return slices.Equal(parts(a), parts(b))
}

// findSource returns the key that the engine means. It sends that unescaped, in a header, so "a " arrives
// as "a". Taken at its word, the guard would move the wrong file.
func findSource(ctx context.Context, bucket *store.Bucket, prefix, sent string) (string, error) {
	if !strings.HasPrefix(sent, prefix) {
		return "", errOutside
	}
	var starts []string
	for _, blank := range strings.Split(blanks, "") {
		if starts = append(starts, sent+blank); prefix == "" && sent != "" {
			starts = append(starts, blank)
		}
	}
	found := make([][]string, len(starts))
	group, listing := errgroup.WithContext(ctx)
	for i, start := range starts {
		group.Go(func() (err error) {
			found[i], err = bucket.Keys(listing, start, func(key string) bool { return strings.Trim(key, blanks) == sent })
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	switch padded := slices.Concat(found...); len(padded) {
	case 0:
		return sent, checkKey(prefix, sent)
	case 1:
		if checkKey(prefix, sent) == nil {
			if plain, err := bucket.Stat(ctx, sent); err != nil || plain != nil {
				return "", cmp.Or(err, errAmbiguous)
			}
		}
		return padded[0], checkKey(prefix, padded[0])
	}
	return "", errAmbiguous
}
