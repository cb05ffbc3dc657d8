package data

import "time"

// Load is what the mode "load" prints.
type Load struct {
	Began, Ended time.Time
	Bytes        int64
}
