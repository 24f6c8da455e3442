package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

func canPrompt() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// askPassword reads a line from the terminal without showing it.
func (c *call) askPassword(ctx context.Context, question string) (string, error) {
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return "", fmt.Errorf("ask for a password: %w", err)
	}
	c.out.Prompt(question)
	defer c.out.Prompt("\n")

	password, err := interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
	if err != nil {
		// An abandoned read would leave the terminal without echo.
		_ = term.Restore(terminal, state)
		return "", fmt.Errorf("ask for a password: %w", err)
	}
	return string(password), nil
}

// interruptible runs a read that can't be cancelled, such as one of stdin. When
// ctx ends, it is left running and the error is returned at once.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var data, none T
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// confirm has the user type a blueprint's name before something of it is deleted.
func (c *call) confirm(ctx context.Context, name, what string) error {
	c.out.Prompt(fmt.Sprintf("Type %s to delete %s: ", name, what))
	answer, err := interruptible(ctx, func() ([]byte, error) { return bufio.NewReader(os.Stdin).ReadBytes('\n') })
	if err != nil || strings.TrimSpace(string(answer)) != name {
		return fmt.Errorf("the answer was not %q, so nothing was deleted", name)
	}
	return nil
}
