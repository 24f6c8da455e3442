package entropy

import "sync"

// Probabilities are mixed as logits: ln(p/(1-p)), in units of 1/256. All is integers, since the result must be the
// same on every processor.
const maxLogit = 12<<8 - 1

var (
	probabilities [2*maxLogit + 1]uint16 // by logit+maxLogit
	logits        [1 << 12]int16         // by the first 12 bits of a probability
)

// makeTables is not run at start-up, since few commands need it.
var makeTables = sync.OnceFunc(func() {
	const one, step = 1 << 30, 1069555701 // e to the power of -1/256
	power := int64(one)
	for logit := range maxLogit + 1 {
		p := min(one<<16/(one+power), 1<<16-1)
		probabilities[maxLogit+logit], probabilities[maxLogit-logit] = uint16(p), uint16(1<<16-p)
		power = power * step >> 30
	}
	logit := -maxLogit
	for i := range logits {
		for int(probabilities[maxLogit+logit]) < i<<4+8 {
			logit++
		}
		logits[i] = int16(logit)
	}
})

// MaxInputs is the number of Flags that a Mixer can weigh.
const MaxInputs = 6

// A Mixer learns how far to trust each of several Flags that predict the same bit. It holds how each weight differs
// from firstWeight, so its zero value works.
type Mixer [MaxInputs]int32

const (
	firstWeight   = 1 << 16 * 3 / 10
	learningShift = 14
)

// Mixed codes one bit by the flags together.
func (c *Coder) Mixed(m *Mixer, flags []*Flag, bit bool) bool {
	var inputs [MaxInputs]int32
	var sum int64
	flags = flags[:min(len(flags), MaxInputs)]
	for i, f := range flags {
		inputs[i] = int32(logits[f.Probability()>>4&4095])
		sum += int64(inputs[i]) * int64(m[i]+firstWeight)
	}
	p := probabilities[maxLogit+min(max(sum>>16, -maxLogit), maxLogit)]
	bit = c.Code(uint32(p), bit)
	miss := int32(Int(bit))<<16 - int32(p)
	for i, f := range flags {
		m[i] += (inputs[i]*miss + 1<<(learningShift-1)) >> learningShift
		f.update(bit)
	}
	return bit
}
