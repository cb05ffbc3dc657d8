package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"syscall"
	"time"
)

// mountTestText is what Kubernetes' storage suite expects to read back.
const mountTestText = "mount-tester new file\n"

// mountTest does what the storage suite asks of `agnhost mounttest`, and prints the lines that it looks for.
func mountTest(flags *flag.FlagSet) func(context.Context) error {
	private := flags.String("new_file_0644", "", "a file to write with that mode, and read")
	shared := flags.String("new_file_0666", "", "a file to write with that mode, and read")
	stat := flags.String("file_mode", "", "a file whose mode is printed")
	awaited := flags.String("file_content_in_loop", "", "a file to read until it has the text that is written here")
	seconds := flags.Int("retry_time", 180, "the seconds for which that file is read")
	return func(context.Context) error {
		syscall.Umask(0)
		return errors.Join(writeAndPrint(*private, 0o644), writeAndPrint(*shared, 0o666), printMode(*stat),
			awaitText(*awaited, time.Duration(*seconds)*time.Second))
	}
}

func writeAndPrint(path string, mode os.FileMode) error {
	if path == "" {
		return nil
	}
	if err := os.WriteFile(path, []byte(mountTestText), mode); err != nil {
		return err
	}
	_, err := printText(path)
	return err
}

func printText(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		fmt.Printf("content of file %q: %s\n", path, text)
	}
	return string(text), err
}

func printMode(path string) error {
	if path == "" {
		return nil
	}
	info, err := os.Stat(path)
	if err == nil {
		fmt.Printf("mode of file %q: %v\n", path, info.Mode())
	}
	return err
}

// awaitText leaves other text to the suite to judge, which reads the pod's log.
func awaitText(path string, patience time.Duration) error {
	if path == "" {
		return nil
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Second) {
		if text, err := printText(path); text == mountTestText || time.Now().After(deadline) {
			return err
		}
	}
}
