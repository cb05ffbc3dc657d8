package checkstore

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const redacted = "REDACTED"

// secrets takes keys and key ids out of text. Stores repeat them in their refusals.
type secrets struct {
	mu     sync.Mutex
	hidden []string
	// shown are names that stay whole even if a short key, such as "minio", is a part of them.
	shown []string
}

func (s *secrets) add(keys *aws.Credentials) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if keys != nil {
		s.hidden = append(s.hidden, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
	}
}

func (s *secrets) hide(text string) string { return s.hideFrom(1, text) }

// hideFrom leaves the keys that have fewer than shortest bytes.
func (s *secrets) hideFrom(shortest int, text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	words := slices.Concat(s.hidden, s.shown)
	slices.SortStableFunc(words, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, word := range words {
		switch {
		case len(word) < shortest:
		case slices.Contains(s.shown, word):
			pairs = append(pairs, word, word)
		default:
			pairs = append(pairs, word, redacted)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
