package main

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/registrylock"
	"github.com/bundle/bundle/internal/ui"
)

// group says where a command is run.
type group string

const (
	connectedSide group = "On the connected side"
	atTheSite     group = "At the site"
	onTheCluster  group = "For the cluster"
	anywhere      group = "Anywhere"
)

type command struct {
	name  string
	group group
	// usage is both shown and enforced. In "DIR [NAME...] --key KEY", DIR and
	// --key are required, and any number of names may follow DIR.
	usage   string
	summary string
	// about adds to the summary in the command's own help.
	about string
	// example holds one command a line.
	example string
	// flags need not list --json and --verbose, which every command takes.
	flags []cli.Flag
	// notForDryRun are those of usage's flags that --dry-run does without.
	notForDryRun []string
	run          func(ctx context.Context, c *call) error
}

// call is one run of a command: its arguments and flags, and where it prints.
type call struct {
	*cli.Context
	out *ui.Printer
	// login is read once, however many clients the call makes, since stdin can't be read twice.
	login struct{ host, username, password string }
	// dockerConfigs has the files of [call.dockerConfig], by flag. A pipe can't be read twice either.
	dockerConfigs memo.Map[string, []byte]
	// closers close what stays open until the command ends.
	closers []func()
}

func (c *call) close() {
	for _, closer := range c.closers {
		closer()
	}
}

// arg is a positional argument, or "" for an optional one that was left out.
func (c *call) arg(i int) string { return c.Args().Get(i) }

// list holds the values of a flag that repeats.
func (c *call) list(name string) []string {
	return slices.DeleteFunc(slices.Clone(c.StringSlice(name)), func(value string) bool { return value == "" })
}

// dispatch runs the command that the words after "bundle" name.
func dispatch(ctx context.Context, out *ui.Printer, words []string) error {
	if len(words) > 1 && isHelp(words[0]) { // bundle help pack
		words = []string{words[1], "--help"}
	}
	if len(words) == 0 || isHelp(words[0]) {
		return out.Result(nil, overview(commands(), helpWidth()))
	}
	name := words[0]
	if name == completeWord {
		return out.Result(nil, strings.Join(completions(words[1:]), "\n"))
	}
	if name == "--version" {
		name = "version"
	}
	var names []string
	for _, cmd := range commands() {
		if cmd.name == name {
			return cmd.execute(ctx, out, words[1:])
		}
		names = append(names, cmd.name)
	}
	if isFlag(name) {
		return badInputf("the command comes before its flags, such as %s\nRun `bundle --help` for the commands.", name)
	}
	return badInputf("unknown command %q%s\nRun `bundle --help` for the commands.", name, suggest(name, names))
}

// execute parses a command's flags and arguments, and runs it.
func (cmd command) execute(ctx context.Context, out *ui.Printer, words []string) error {
	cmd.flags = cmd.allFlags()
	if wantsHelp(words) {
		return out.Result(nil, cmd.help(helpWidth()))
	}
	flags, args, err := splitFlags(cmd.flags, words)
	if err != nil {
		return cmd.usageError(err)
	}
	parsed := false // an error before this is set is one of usage
	app := &cli.App{
		Name:     cmd.name,
		Flags:    cmd.flags,
		HideHelp: true,
		Writer:   io.Discard,
		// Paths and URLs may hold commas. A variable gives several values on several lines.
		SliceFlagSeparator: "\n",
		// The default handler would end the process, before main has chosen the exit code.
		ExitErrHandler: func(*cli.Context, error) {},
		Action: func(parsedLine *cli.Context) error {
			c := &call{Context: parsedLine, out: out}
			defer c.close()
			if err := cmd.checkUsage(c); err != nil {
				return err
			}
			ctx, err := c.withJobs(ctx)
			if err != nil {
				return err
			}
			parsed = true
			out.JSON = c.Bool("json")
			out.Verbose = c.Bool("verbose")
			if err := c.checkKubeconfig(); err != nil {
				return err
			}
			ctx = registrylock.WithOptions(ctx, registrylock.Options{OnWait: func(command string) {
				out.Notef("Waiting for another `bundle %s` on this registry. If it was killed, this takes 30 seconds.", command)
			}})
			return cmd.run(ctx, c)
		},
	}
	err = app.RunContext(ctx, slices.Concat([]string{cmd.name}, flags, []string{"--"}, args))
	if err != nil && !parsed {
		return cmd.usageError(err)
	}
	return err
}

func (cmd command) allFlags() []cli.Flag {
	return append(slices.Clone(cmd.flags),
		&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
		&cli.BoolFlag{Name: "verbose", Usage: "print long warnings whole"},
	)
}

func (cmd command) synopsis() string {
	return strings.TrimSpace("bundle " + cmd.name + " " + cmd.usage)
}

func (cmd command) usageError(err error) error {
	return badInputf("%w\nUsage: %s\nRun `bundle %s --help` for more.", err, cmd.synopsis(), cmd.name)
}
