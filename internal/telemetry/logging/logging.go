// Package logging sets up the one logger that all roles use.
package logging

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Debug stops at V(1): client-go logs request bodies, and so Secrets, at higher levels.
var levels = map[Level]slog.Level{"error": slog.LevelError, "info": slog.LevelInfo, "debug": -1}

// Level is the value of the flag --log-level.
type Level string

// AddFlag adds --log-level to flags.
func AddFlag(flags *pflag.FlagSet) *Level {
	level := Level("info")
	flags.Var(&level, "log-level", "error, info or debug")
	return &level
}

func (l *Level) String() string { return string(*l) }

// Type names the flag's value in help.
func (l *Level) Type() string { return "level" }

// Set parses the flag.
func (l *Level) Set(value string) error {
	if _, ok := levels[Level(value)]; !ok {
		return fmt.Errorf("%q is not a log level; use error, info or debug", value)
	}
	*l = Level(value)
	return nil
}

// Setup returns a logger that writes to stderr, and makes the Kubernetes libraries use it.
func (l *Level) Setup() logr.Logger {
	logger := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: levels[*l]}))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	return logger
}
