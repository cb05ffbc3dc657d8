package class

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// readParameters drops the blanks around names and values, which YAML's block scalars and templates leave there.
// It takes the attribute bucketName, in any spelling, for the parameter bucket, as other drivers' classes have it.
func readParameters(written map[string]string) (parameters, error) {
	read := parameters{}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		name, value := strings.TrimSpace(key), strings.TrimSpace(written[key])
		if volume.NamesBucket(name) {
			name = ParameterBucket
		}
		if name == ParameterBucket {
			value = volume.PlainBucket(value)
		}
		if earlier, found := read[name]; found && earlier != value {
			return nil, fmt.Errorf("the parameter %q is given twice, in different spellings and with different values; keep only %[1]q", name)
		}
		read[name] = value
	}
	return read, nil
}

// misspellsBucketName is stricter than volume.Nearest, as a class with a parameter such as bucketType has always worked.
func misspellsBucketName(key string) bool {
	return levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(volume.AttributeBucketName)) <= 2
}
