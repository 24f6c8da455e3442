package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// commandsUnder gives the commands in a section of the tutorial, each as the words after "bundle".
// They are run with no shell, so the test fails if the section needs any other program.
func commandsUnder(t *testing.T, heading string, places *strings.Replacer) (commands [][]string) {
	t.Helper()
	_, section, _ := strings.Cut(projectFile(t, tutorial), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")) {
			words := strings.Fields(line)
			if len(words) < 2 || words[0] != "bundle" || strings.ContainsAny(line, "|&;<>$`'\"") {
				t.Fatalf("%s has a line that is not one bundle command: %s", tutorial, line)
			}
			for i, word := range words {
				words[i] = places.Replace(word)
			}
			commands = append(commands, words[1:])
		}
	}
	if len(commands) == 0 {
		t.Fatalf("%s has no command under %q", tutorial, heading)
	}
	return commands
}
