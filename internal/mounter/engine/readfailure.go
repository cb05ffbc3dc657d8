package engine

import "strings"

// ReadFailure words an engine's error for a look-up, a listing or a read. It returns "" unless the
// store is the cause, as a file that is missing or has changed is the workload's own affair.
func ReadFailure(text string) string {
	says := func(signs ...string) bool {
		for _, sign := range signs {
			if strings.Contains(text, sign) {
				return true
			}
		}
		return false
	}
	meaning := strings.Replace(StoreRefusal(text), "put and delete", "list and get", 1)
	switch {
	case says("InvalidObjectState", "flexible retrieval storage classes", "GLACIER, restore first"):
		meaning = "the object is archived; restore it in the store first, as with aws s3api restore-object"
	case meaning == "" && says("CRT error", "request send failed"):
		meaning = "the store did not answer; check that it is up, and the network between it and the mount pod"
	case meaning == "":
		return ""
	}
	return "a read failed: " + meaning
}
