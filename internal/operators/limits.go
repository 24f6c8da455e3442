package operators

import (
	"errors"

	"github.com/google/cel-go/cel"
)

// maxCost is about the number of steps that one expression may take. A built-in rule takes a few thousand at most.
const maxCost = 1_000_000

var errTooCostly = errors.New("it takes more than a million steps, which is the limit. Make it simpler")

func limits() []cel.ProgramOption {
	return []cel.ProgramOption{cel.CostLimit(maxCost), cel.InterruptCheckFrequency(100)}
}
