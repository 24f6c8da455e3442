package main

import (
	"bufio"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// quietLibraries keeps the warnings of Helm, client-go and kustomize off the
// terminal. They name no file, repeat for each build, and may quote secret values.
//
// Helm and client-go have loggers, which are turned off. kustomize writes straight
// to os.Stderr. So do credential helpers, whose messages the user needs, and so
// os.Stderr is not discarded but filtered line by line.
func quietLibraries() {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetLogger(logr.Discard())

	reader, writer, err := os.Pipe()
	if err != nil {
		return
	}
	terminal := os.Stderr
	os.Stderr = writer
	go func() {
		lines := bufio.NewReader(reader)
		for {
			line, err := lines.ReadString('\n')
			if !strings.HasPrefix(line, "# Warning: ") {
				fmt.Fprint(terminal, line)
			}
			if err != nil {
				return
			}
		}
	}()
}
