package delta

import "github.com/bundle/bundle/internal/patch/entropy"

const byteTableBits = 16

// A byteModel codes a byte by what followed each of several contexts before.
type byteModel struct {
	table [1 << byteTableBits][16]entropy.Flag // a tree for half a byte, by the hash of a context
}

func (m *byteModel) code(c *entropy.Coder, mixers *[2]entropy.Mixer, value byte, contexts ...uint64) byte {
	var trees [entropy.MaxInputs]*[16]entropy.Flag
	var flags [entropy.MaxInputs]*entropy.Flag
	coded := uint64(1)
	for half := range 2 {
		for i, context := range contexts {
			trees[i] = &m.table[hash(context<<8|coded<<3|uint64(i), byteTableBits)]
		}
		for node := 1; node < 16; value <<= 1 {
			for i := range contexts {
				flags[i] = &trees[i][node&15]
			}
			bit := entropy.Int(c.Mixed(&mixers[half], flags[:len(contexts)], value >= 0x80))
			node, coded = node<<1|bit, coded<<1|uint64(bit)
		}
	}
	return byte(coded)
}

func hash(key uint64, bits int) uint64 { return key * 0x9e3779b97f4a7c15 >> (64 - bits) }

// A literalModel predicts new bytes from those before them, and from the bytes of the base that they replace.
type literalModel struct {
	byteModel
	mixers [8][2]entropy.Mixer
}

func (m *literalModel) code(c *entropy.Coder, text, old []byte, last uint64) {
	agreed := 0
	for i := range text {
		replaced := uint64(old[i])
		start := min(i, 1)
		text[i] = m.byteModel.code(c, &m.mixers[agreed&3<<1|start], text[i],
			last&0xff, last&0xffff, last&0xffffff, last&0xffffffffff,
			replaced|uint64(agreed&3<<1|start)<<8, replaced|last&0xff<<8)
		agreed = agreed<<1 | entropy.Int(text[i] == old[i])
		last = last<<8 | uint64(text[i])
	}
}
