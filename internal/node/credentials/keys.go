package credentials

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// CAKey is the entry of a volume's Secret that holds a private CA.
const CAKey = "ca.crt"

// ErrNoKeys means that a Secret has neither an access key id nor a secret key.
var ErrNoKeys = errors.New("it holds no access keys")

// The entries of a Secret: as AWS's driver names them, and as ObjectBucketClaims do.
var (
	idEntry     = [2]string{"key_id", "AWS_ACCESS_KEY_ID"}
	secretEntry = [2]string{"access_key", "AWS_SECRET_ACCESS_KEY"}
	tokenEntry  = [2]string{"session_token", "AWS_SESSION_TOKEN"}
)

// Keys reads the access keys of a Secret. Its errors speak of the Secret as "it", and hold no value.
func Keys(data map[string][]byte) (*protocol.Keys, error) {
	id, idErr := entry(data, idEntry)
	secret, secretErr := entry(data, secretEntry)
	token, tokenErr := entry(data, tokenEntry)
	for _, err := range []error{idErr, secretErr, tokenErr} {
		if err != nil {
			return nil, err
		}
	}
	switch {
	case id == "" && secret == "":
		return nil, fmt.Errorf("%w, only the entries %.200q; add %s and %s, or %s and %s", ErrNoKeys,
			slices.Sorted(maps.Keys(data)), idEntry[0], secretEntry[0], idEntry[1], secretEntry[1])
	case id == "":
		return nil, fmt.Errorf("it has no access key id; add %s or %s", idEntry[0], idEntry[1])
	case secret == "":
		return nil, fmt.Errorf("it has no secret key; add %s or %s", secretEntry[0], secretEntry[1])
	}
	return &protocol.Keys{ID: id, Secret: secret, SessionToken: token}, nil
}

func entry(data map[string][]byte, names [2]string) (string, error) {
	found := ""
	for _, name := range names {
		value := strings.TrimSpace(strings.TrimPrefix(string(data[name]), "\ufeff"))
		switch {
		case value == "":
			continue
		case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
			return "", fmt.Errorf("its entry %s holds a line break or a character that is not ASCII; check that it was base64-encoded exactly once", name)
		case found != "" && found != value:
			return "", fmt.Errorf("its entries %s and %s differ; keep one", names[0], names[1])
		}
		found = value
	}
	return found, nil
}
