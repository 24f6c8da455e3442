// Command bundle packs a Flux repository, with its charts and images, into one
// signed release, and carries it to a registry that has no way out.
//
// Each command has a file of its name, in which it reads its flags, calls one
// package and prints the result. command.go runs a command, and exit.go chooses
// the exit code. The other files hold the flags that several commands share.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/bundle/bundle/internal/ui"
)

// commands are in the order in which help lists them within their group.
func commands() []command {
	return []command{
		keygenCommand(),
		initCommand(),
		renderCommand(),
		imagesCommand(),
		lockCommand(),
		packCommand(),
		pushCommand(),
		exportCommand(),
		serveCommand(),
		importCommand(),
		extractCommand(),
		mirrorCommand(),
		listCommand(),
		receiptCommand(),
		pruneCommand(),
		verifyCommand(),
		signCommand(),
		inspectCommand(),
		nodesCommand(),
		promoteCommand(),
		emitCommand(),
		planCommand(),
		applyCommand(),
		rollbackCommand(),
		statusCommand(),
		doctorCommand(),
		notifyCommand(),
		destroyCommand(),
		diffCommand(),
		schemaCommand(),
		completionCommand(),
		versionCommand(),
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop. A second one then ends the process.
	context.AfterFunc(ctx, stop)

	out := ui.New(os.Stdout, os.Stderr)
	quietLibraries()
	os.Exit(report(ctx, out, dispatch(ctx, out, os.Args[1:])))
}
