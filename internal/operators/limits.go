package operators

import (
	"errors"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// The limits on one expression, which docs/operators.md states.
const (
	// maxCost is about its number of steps.
	maxCost = 1_000_000
	// maxSize is the length of a string or a list that it makes.
	maxSize = 1 << 20
)

var (
	errTooCostly = errors.New("it passes the limit of a million steps. Make it simpler")
	errTooLarge  = errors.New("it makes a value past the limit of a million characters or items")
)

func limits() []cel.ProgramOption {
	limitCalls := func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := step.(interpreter.InterpretableCall)
		if isCall && slices.Contains([]string{"_+_", "replace", "regex.replace", "join", "format"}, call.Function()) {
			return growingCall{call}, nil
		}
		return step, nil
	}
	return []cel.ProgramOption{cel.CostLimit(maxCost), cel.InterruptCheckFrequency(100), cel.CustomDecoratorV2(limitCalls)}
}

// growingCall is a call whose result may be far larger than its arguments. CEL's own limit
// does not stop those: it counts a call's cost afterwards, and joins two lists for free.
type growingCall struct{ interpreter.InterpretableCall }

func (c growingCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	if c.Function() != "_+_" {
		// The result is at most the first argument's size times the last one's.
		args := c.Args()
		bound := totalSize(args[0].Exec(frame))
		if len(args) > 1 {
			bound *= totalSize(args[len(args)-1].Exec(frame))
		}
		if bound > 16*maxSize {
			return types.WrapErr(errTooLarge)
		}
	}
	result := c.InterpretableCall.Exec(frame)
	if sizeOf(result) > maxSize {
		return types.WrapErr(errTooLarge)
	}
	return result
}

func (c growingCall) Eval(variables interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(variables))
}

func sizeOf(value ref.Val) int {
	switch value := value.(type) {
	case types.String:
		return len(value)
	case traits.Lister:
		size, _ := value.Size().(types.Int)
		return int(size)
	}
	return 0
}

// totalSize adds the sizes of a list's items to its own.
func totalSize(value ref.Val) int {
	size := 1 + sizeOf(value)
	if list, isList := value.(traits.Lister); isList {
		for items := list.Iterator(); items.HasNext() == types.True; {
			size += sizeOf(items.Next())
		}
	}
	return size
}
